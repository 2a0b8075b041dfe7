// gh[k][r] = weight[r] * (dL/dz_k, d2L/dz_k^2), as two float32.
KERNEL(compute_gradients, 256, Targets targets, int loss, Pair* gh) {
  const i64 stride = targets.stride;
  for_each_row(stride, [&](i64 row) {
    const Real y = load(targets.labels + row), weight = load(targets.weights + row);
    const double* margins = targets.margins + row;
    const auto put = [&](int k, Derivatives d) { store(gh + k * stride + row, weight * d.g, weight * d.h); };
    if (loss != kSoftmax) return put(0, derivatives(loss, y, load(margins)));
    const Softmax softmax(margins, stride, targets.n_outputs);
    for (int k = 0; k < targets.n_outputs; ++k)
      put(k, softmax_derivatives(y, k, softmax.probability(load(margins + k * stride))));
  });
}
