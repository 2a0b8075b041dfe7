// From margins to predictions.

// The links that take each output by itself.
__device__ inline Real linked(int link, Real z) {
  if (link == kSigmoid) return sigmoid(z);
  return link == kExponential ? exponential(z) : z;
}

// out[r][k] = link(margins[.][r])_k. kLikeliestClass gives one value a row.
KERNEL(apply_link, 256, const double* margins, i64 stride, int n_outputs, int n_rows, int link, double* out) {
  const int width = link == kLikeliestClass ? 1 : n_outputs;
  for_each_row(stride, [&](i64 row) {
    const auto put = [&](int k, Real value) {
      for (int i = 0; i < kLanes && row + i < n_rows; ++i) out[(row + i) * width + k] = lane(value, i);
    };
    const auto margin = [&](int k) { return load(margins + k * stride + row); };
    if (link < kProbabilities) {
      for (int k = 0; k < n_outputs; ++k) put(k, linked(link, margin(k)));
      return;
    }
    const Softmax softmax(margins + row, stride, n_outputs);
    if (link == kLikeliestClass) return put(0, softmax.likeliest);
    for (int k = 0; k < n_outputs; ++k) put(k, softmax.probability(margin(k)));
  });
}
