// Keeps the best of a run of thresholds, trying missing values on each side.
#pragma once

// kLanes searches side by side. Those whose lane of `allowed` is 0 find nothing.
struct LaneSearch {
  Judge judge;
  Merit merit;
  Real allowed, g_missing, h_missing;
  bool any_missing;
  Real score = splat(-infinity()), g_left{}, h_left{};
  Whole place{};  // 2 * bin + (1 if missing values go left); the lowest wins a tie

  __device__ LaneSearch(const Judge& of_branch, const Merit& of_lanes, Real lanes, Real g, Real h)
      : judge(of_branch), merit(of_lanes), allowed(lanes), g_missing(g), h_missing(h),
        any_missing(any_lane((g != 0) | (h != 0))) {}

  // g and h are the sums over bins 0..bin. kAscending promises that bins come in order.
  // Parting the missing values from the rest orders no values, so it needs no direction.
  template <bool kAscending> __device__ void offer(Whole bin, Real g, Real h, Real direction) {
    direction = bin > 0 ? direction : Real{};
    if (any_missing) consider<kAscending>(2 * bin, g - g_missing, h_of_values(bin, g, h), direction);
    consider<kAscending>(2 * bin + 1, g, h, direction);
  }

  // Sending all values left mirrors the split at bin 0. It loses their tie, but might win on merit, and the last bin
  // has no threshold. So it gets an h that no rule accepts.
  __device__ Real h_of_values(Whole bin, Real g, Real h) const {
    if (!merit.is_used) return h - h_missing;
    return (bin > 0) & (g == judge.parent.g) & (h == judge.parent.h) ? Real{} : h - h_missing;
  }

  template <bool kAscending> __device__ void consider(Whole at, Real g, Real h, Real direction) {
    const Real offered = merit.of(judge.split_score(g, h, direction), h);
    auto wins = offered > score;
    if (!kAscending) wins = wins | ((offered == score) & (at < place));
    place = wins ? at : place, g_left = wins ? g : g_left, h_left = wins ? h : h_left;
    score = greater(offered, score);
  }

  // Or tie with it. This costs less than best(), and than finding out which lanes are allowed.
  __device__ bool can_beat(const Candidate& other) const { return any_lane((score >= other.score) & (score > -infinity())); }

  template <class ColumnOf> __device__ Candidate best(ColumnOf column_of) const {
    const Real scores = allowed != 0 ? score : splat(-infinity());
    int i = 0;
    for (int other = 1; other < kLanes; ++other) {
      const bool wins_tie = column_of(other) == column_of(i) && lane(place, other) < lane(place, i);
      i = lane(scores, other) > lane(scores, i) || (lane(scores, other) == lane(scores, i) && wins_tie) ? other : i;
    }
    if (lane(scores, i) == -infinity()) return no_candidate();
    const bool seen = lane(g_missing, i) != 0 || lane(h_missing, i) != 0;
    const int at = lane(place, i), missing = !seen ? kMissingUnseen : at % 2 ? kMissingLeft : kMissingRight;
    return {lane(scores, i), {lane(g_left, i), lane(h_left, i)}, 0, column_of(i), at / 2, missing, kByBin};
  }
};
