// Rounds to 20 bits, which is finer than fixed point keeps of a typical row in a large table, and
// leaves a float32 room to hold a whole multiple of up to 16 exactly. Rows of weights 2 and 4 then
// add up to the same as rows of weights 3 and 3, and a tie between their splits stays a tie. Such
// ties abound with softmax, where one tree sees all the other classes as alike.
__device__ inline Real with_room_for_weight(Real x) {
  constexpr i64 kStep = 1LL << (53 - 20);
  return from_bits((bits_of(x) + kStep / 2) & -kStep);
}

// gh[k][r] = weight[r] * scales[k] * (dL/dz_k, d2L/dz_k^2), as two float32. Weight 0 gives zeros,
// whatever L is. Softmax has no scales.
// Blocks of 128 threads, here and in the tallies, leave registers for the survival loss.
KERNEL(compute_gradients, 128, Targets targets, Formula formula, const double* scales, Pair* gh) {
  const i64 stride = targets.stride;
  const auto put = [&](i64 row, int k, Real weight, Derivatives d) {
    store(gh + k * stride + row, weight > 0 ? weight * d.g : Real{}, weight > 0 ? weight * d.h : Real{});
  };
  if (formula.kind == kSoftmax)
    return for_each_row(stride, [&](i64 row) {
      const Softmax softmax(targets.margins + row, stride, targets.n_outputs);
      for (int k = 0; k < targets.n_outputs; ++k) {
        const Real p = softmax.probability(load(targets.margins + k * stride + row));
        const Derivatives d = softmax_derivatives(class_share(targets, row, k), p);
        put(row, k, load(targets.weights + row), {with_room_for_weight(d.g), with_room_for_weight(d.h)});
      }
    });
  for (int k = 0; k < targets.n_outputs; ++k)
    for_each_row(stride, [&](i64 row) {
      const Real weight = load(targets.weights + row) * scales[k], z = load(targets.margins + k * stride + row);
      put(row, k, label_of(targets, row, k) == 1 ? weight * formula.positive_weight : weight,
          derivatives(formula, targets, row, k, z));
    });
}
