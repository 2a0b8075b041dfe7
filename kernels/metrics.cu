// The metrics that are a weighted mean of one term over the rows.


constexpr double kLeastProbability = 1e-16;
constexpr double kMostTimeSurprise = 27.631021115928547;  // a likelihood of 1e-12

__device__ inline Real surprise(Real p) { return -logarithm(greater(p, splat(kLeastProbability))); }

// Output k's part of a row's term, from its margin z and prediction p.
__device__ inline Real output_term(const Formula& formula, const Targets& targets, i64 row, int k, int link) {
  const Real z = load(targets.margins + k * targets.stride + row), p = linked(link, z);
  const Real y = label_of(targets, row, k), r = p - y, mean = greater(p, splat(1e-100));
  const double parameter = formula.parameter;
  switch (formula.kind) {
    case kSquaredLogResidual: {
      const Real gap = logarithm(greater(1 + p, splat(kLeastShifted)) / (1 + y));
      return gap * gap;
    }
    case kAbsoluteResidual: return magnitude(r);
    case kRelativeResidual: return magnitude(r / y);
    case kHuberResidual: return r * r * parameter / (square_root(parameter * parameter + r * r) + parameter);
    case kPinball: {  // a margin stands for the quantile of its place in the prediction
      const Whole place =
          link == kAscending ? place_of(targets.margins + row, targets.stride, targets.n_outputs, k) : Whole{} + k;
      Real quantile{};
      for (int j = 0; j < targets.n_outputs; ++j) quantile = place == j ? splat(formula.quantiles[j]) : quantile;
      return greater(r, Real{}) - quantile * r;
    }
    case kPoissonSurprise: return log_factorial(y) + mean - y * logarithm(mean);
    case kGammaSurprise: return y / mean + logarithm(mean);
    case kGammaDeviance: return 2 * (y / mean - 1 - logarithm(y / mean));
    case kTweedieSurprise: {  // at power 1, the limit less its infinite constant
      const Real log = logarithm(mean), power = exponential((1 - parameter) * log);
      return parameter == 1 ? mean - y * log : power * (y * (1 / (parameter - 1)) + mean * (1 / (2 - parameter)));
    }
    case kLogLoss: return y * surprise(p) + (1 - y) * surprise(1 - p);
    case kWrongSide: return p > parameter ? 1 - y : y;
    default: return r * r;  // kSquaredResidual
  }
}

__device__ inline Real class_term(int term, const Targets& targets, i64 row) {
  const double* margins = targets.margins + row;
  const Softmax softmax(margins, targets.stride, targets.n_outputs);
  const Real log_sum = logarithm(softmax.sum), most = surprise(Real{});
  Real sum{};
  for (int k = 0; k < targets.n_outputs; ++k) {
    const Real cost = term == kWrongClass ? 1 - one_if_equal(softmax.likeliest, splat(k))
                                          : lesser(softmax.top - load(margins + k * targets.stride) + log_sum, most);
    sum += class_share(targets, row, k) * cost;
  }
  return sum;
}

__device__ inline Real time_term(const Formula& formula, const Targets& targets, i64 row) {
  const Real lower = load(targets.lower + row), upper = load(targets.upper + row), z = load(targets.margins + row);
  if (formula.kind == kTimeSurprise)
    return lesser(time_surprise(formula, lower, upper, z).value, splat(kMostTimeSurprise));
  const Real time = exponential(z);
  return (time >= lower) & (time <= upper) ? splat(1) : splat(0);  // kWithinBounds
}

// tallies[round] = the weighted sum of the rows' terms, each a mean over outputs. Launched twice.
KERNEL(tally_terms, 128, Targets targets, Formula formula, int link, int second, Tally* tallies,
       const Counters* counters) {
  const auto tally = [&](auto term) {
    add_to_tally(tallies[counters ? counters->round : 0], second, targets.stride,
                 [&](i64 row) { return weighted(targets, row, term(row)); });
  };
  if (formula.kind == kClassLogLoss || formula.kind == kWrongClass)
    return tally([&](i64 row) { return class_term(formula.kind, targets, row); });
  if (formula.kind == kTimeSurprise || formula.kind == kWithinBounds)
    return tally([&](i64 row) { return time_term(formula, targets, row); });
  const double share = 1.0 / targets.n_outputs;
  tally([&](i64 row) {
    Real sum{};
    for (int k = 0; k < targets.n_outputs; ++k) sum += output_term(formula, targets, row, k, link);
    return sum * share;
  });
}
