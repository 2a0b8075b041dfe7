// Splits compete on their scores, unless noise_penalty, feature_trust or split_jitter is set. Then they compete on
//
//   merit = (trust * gain - gamma - noise * degrees) * trust * (1 - jitter * |H_left / H - spot|)^4
//
// and a node splits if some merit is not negative. `noise` is noise_penalty times the tree's (sum of g^2) / H, which
// is what a split with one degree of freedom gains by chance. Each node draws a `spot` in (0, 1) for each feature.
#pragma once

// value_of(i) in lane i.
template <class ValueOf> __device__ inline Real lanes_of(ValueOf value_of) {
  double values[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) values[i] = value_of(i);
  return load(values);
}

// A threshold has one degree of freedom. A set gets more for each level that it may put on either side.
__device__ inline double degrees_of_freedom(int n_levels) { return 1 + 0.4 * greater(n_levels - 2, 0); }

// For the splits of one branch. A lane has the column column_of(lane), or -1.
struct Merit {
  bool is_used;
  double slope = 0;        // jitter / H
  Real least{}, factor{};  // the score at which merit is 0, and trust^2
  Real spot{};             // times the jitter

  template <class ColumnOf>
  __device__ Merit(const Grower& s, const Branch& branch, ColumnOf column_of, int n_levels = 0)
      : is_used(s.limits.by_merit) {
    if (!is_used) return;
    const Judge judge(s, branch);
    const auto column = [&](int i) -> const Column& { return s.columns[greater(column_of(i), 0)]; };
    const Real trust = lanes_of([&](int i) { return column(i).trust; });
    const double cost = judge.rule.min_gain + s.trees[branch.tree].noise * degrees_of_freedom(n_levels);
    least = judge.parent_score() + cost / trust, factor = trust * trust;
    slope = s.limits.jitter / branch.sums.h;
    spot = lanes_of([&](int i) { return (int)(mix(~branch.key, column(i).feature) >> 40) + 0.5; });
    spot *= s.limits.jitter * 0x1p-24;
  }

  __device__ Real of(Real score, Real h_left) const {
    if (!is_used) return score;
    const Real nearness = 1 - magnitude(h_left * slope - spot), squared = nearness * nearness;
    return (score - least) * factor * (squared * squared);
  }
};
