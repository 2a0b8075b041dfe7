// Sums over rows that don't depend on the rows' order.
//
// A first launch finds the largest |term|. With 2^e the power of two at or below it, a second adds
// each term as two integers, high and low:
//
//   term = (high + low / 2^31) * 2^(e - 30)
#pragma once

__device__ inline i64 tally_exponent(const Tally& tally) {
  return clamp<i64>((i64)(tally.largest >> 52) - 1023, -kTallyRange, kTallyRange);
}

// This block's part of either launch, for term(first of kLanes rows). The tally starts as zeros.
template <class Summand> __device__ inline void add_to_tally(Tally& tally, int second, i64 stride, Summand term) {
  const double scale = power_of_two(30 - (second ? tally_exponent(tally) : 0));
  Whole largest{}, high{}, low{};
  for_each_row(stride, [&](i64 row) {
    const Real value = term(row);
    if (!second) return void(largest = greater(largest, bits_of(magnitude(value))));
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

__device__ inline double total_of(const Tally& tally) {
  return ((double)tally.high + (double)tally.low * 0x1p-31) * power_of_two(tally_exponent(tally) - 30);
}

// A row of weight 0 is absent, even if its value is not finite.
__device__ inline Real weighted(const Targets& targets, i64 row, Real value) {
  const Real weight = load(targets.weights + row);
  return weight > 0 ? weight * value : Real{};
}
