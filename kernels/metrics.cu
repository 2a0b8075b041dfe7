// Weighted sums over rows, for metrics and the base score, that don't depend on the rows' order.
//
// A first launch finds the largest |term|. With 2^e the power of two at or below it, a second adds
// each term as two integers, high and low:
//
//   term = (high + low / 2^31) * 2^(e - 30)

constexpr double kLeastProbability = 1e-16;

__device__ inline Real surprise(Real p) { return -logarithm(greater(p, splat(kLeastProbability))); }
__device__ inline Real one_if_equal(Real a, Real b) { return a == b ? splat(1) : splat(0); }

// What to sum. `link` turns a single margin into a prediction; `wanted` is kIsClass's class.
__device__ inline Real term_of(const Targets& targets, i64 row, int term, int link, int wanted) {
  const Real y = load(targets.labels + row);
  if (term == kWeight) return splat(1);
  if (term == kLabel) return y;
  if (term == kIsClass) return one_if_equal(y, splat(wanted));

  const double* margins = targets.margins + row;
  if (term == kClassLogLoss || term == kWrongClass) {
    const Softmax softmax(margins, targets.stride, targets.n_outputs);
    if (term == kWrongClass) return 1 - one_if_equal(softmax.likeliest, y);
    Real z{};
    for (int k = 0; k < targets.n_outputs; ++k) z = y == splat(k) ? load(margins + k * targets.stride) : z;
    return surprise(softmax.probability(z));
  }

  const Real p = linked(link, load(margins));
  if (term == kSquaredResidual) return (p - y) * (p - y);
  if (term == kAbsoluteResidual) return magnitude(p - y);
  if (term == kWrongSide) return p > 0.5 ? 1 - y : y;
  return y * surprise(p) + (1 - y) * surprise(1 - p);  // kLogLoss
}

// Both launches work on tallies[round], which starts as zeros.
KERNEL(tally_terms, 256, Targets targets, int term, int link, int wanted, int second, Tally* tallies,
       const Counters* counters) {
  Tally& tally = tallies[counters ? counters->round : 0];
  const i64 exponent = second ? (i64)(tally.largest >> 52) - 1023 : 0;
  const double scale = power_of_two(30 - clamp<i64>(exponent, -kTallyRange, kTallyRange));
  Whole largest{}, high{}, low{};
  for_each_row(targets.stride, [&](i64 row) {
    const Real value = load(targets.weights + row) * term_of(targets, row, term, link, wanted);
    largest = greater(largest, bits_of(magnitude(value)));
    const Real scaled = clamp(value * scale, splat(-0x1p31), splat(0x1p31));
    const Whole whole = to_whole(scaled);
    high += whole, low += to_whole((scaled - to_real(whole)) * 0x1p31);
  });

  i64 top = 0, high_sum = 0, low_sum = 0;
  for (int i = 0; i < kLanes; ++i)
    top = greater<i64>(top, lane(largest, i)), high_sum += lane(high, i), low_sum += lane(low, i);
  if (second) {
    high_sum = block_sum(high_sum), low_sum = block_sum(low_sum);
    if (threadIdx.x == 0) add_atomic(&tally.high, high_sum), add_atomic(&tally.low, low_sum);
  } else {
    top = block_max(top);
    if (threadIdx.x == 0) max_atomic(&tally.largest, top);
  }
}
