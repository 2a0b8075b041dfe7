// Weighted sums for each output: where it starts, and the scale of its residuals.

constexpr double kLeastSpread = 1e-100;

__device__ inline Real statistic_of(int statistic, const Formula& formula, const Targets& targets, i64 row, int k,
                                    Real at) {
  const Real y = label_of(targets, row, k);
  switch (statistic) {
    case kLabel: return y;
    case kLogLabel: return logarithm(1 + y);
    case kLabelIs: return one_if_equal(y, at);
    case kLabelAtMost: return y <= at ? splat(1) : splat(0);
    case kRootResidual: return square_root(magnitude(load(targets.margins + k * targets.stride + row) - y));
    case kFirstDerivative: return derivatives(formula, targets, row, k, at).g;
    default: return splat(1);  // kWeight
  }
}

// tallies[k] = the weighted sum of output k's statistic, taken at the value at[k]. Launched twice.
KERNEL(tally_statistics, 128, Targets targets, Formula formula, int statistic, const double* at, int n_tallies,
       int second, Tally* tallies) {
  for (int k = 0; k < n_tallies; ++k)
    add_to_tally(tallies[k], second, targets.stride, [&](i64 row) {
      return weighted(targets, row, statistic_of(statistic, formula, targets, row, k, splat(at[k])));
    });
}

// spreads[k] = (the mean of sqrt|z - y|)^2, which outliers move little. Empties the tallies.
KERNEL(find_spreads, 32, Tally* tallies, int n_outputs, double total_weight, double* spreads) {
  for_each_index(n_outputs, [&](int k) {
    const double root = total_of(tallies[k]) / total_weight;
    spreads[k] = greater(root * root, kLeastSpread);
    tallies[k] = {};
  });
}
