// From margins to predictions.

// The links that take each output by itself.
__device__ inline Real linked(int link, Real z) {
  if (link == kSigmoid) return sigmoid(z);
  if (link == kAboveZero) return z > 0 ? splat(1) : splat(0);
  return link == kExponential ? exponential(z) : z;
}

// Where margin k comes among its row's, in ascending order.
__device__ inline Whole place_of(const double* margins, i64 stride, int n_outputs, int k) {
  const Real z = load(margins + k * stride);
  Whole place{};
  for (int j = 0; j < k; ++j) place = load(margins + j * stride) <= z ? place + 1 : place;
  for (int j = k + 1; j < n_outputs; ++j) place = load(margins + j * stride) < z ? place + 1 : place;
  return place;
}

// out[r][k] = link(margins[.][r])_k. kLikeliestClass gives one value a row.
KERNEL(apply_link, 256, const double* margins, i64 stride, int n_outputs, int n_rows, int link, double* out) {
  const int width = link == kLikeliestClass ? 1 : n_outputs;
  for_each_row(stride, [&](i64 row) {
    const auto put = [&](Whole place, Real value) {
      for (int i = 0; i < kLanes && row + i < n_rows; ++i) out[(row + i) * width + lane(place, i)] = lane(value, i);
    };
    const auto margin = [&](int k) { return load(margins + k * stride + row); };
    if (link == kProbabilities || link == kLikeliestClass) {
      const Softmax softmax(margins + row, stride, n_outputs);
      if (link == kLikeliestClass) return put(Whole{}, softmax.likeliest);
      for (int k = 0; k < n_outputs; ++k) put(Whole{} + k, softmax.probability(margin(k)));
    } else if (link == kAscending) {
      for (int k = 0; k < n_outputs; ++k) put(place_of(margins + row, stride, n_outputs, k), margin(k));
    } else {
      for (int k = 0; k < n_outputs; ++k) put(Whole{} + k, linked(link, margin(k)));
    }
  });
}
