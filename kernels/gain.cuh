// What a node is worth, and which of two splits is better. With S(G) = sign(G) max(|G| - alpha, 0):
//
//   weight w = -S(G) / (H + lambda), clamped to the node's bounds
//   score    = -(2 G w + (H + lambda) w^2 + 2 alpha |w|), which is S(G)^2 / (H + lambda) if w is not clamped
//   gain     = score(left) + score(right) - score(parent)
#pragma once

// |S(G)|
template <class T> __device__ inline T shrunk(T g, const Rule& rule) {
  return greater(magnitude(g) - rule.reg_alpha, T{});
}

// `inverse` is 1 / (H + lambda).
template <class T> __device__ inline T bounded_weight(T g, T inverse, const Rule& rule, Bounds bounds) {
  const T size = shrunk(g, rule) * inverse;
  return clamp(g > 0 ? 0 - size : size, bounds.low - T{}, bounds.high - T{});
}

template <class T> __device__ inline T score_at(T weight, T g, T h, const Rule& rule) {
  return 0 - ((2 * g + (h + rule.reg_lambda) * weight) * weight + 2 * rule.reg_alpha * magnitude(weight));
}

__device__ inline double node_weight(Sums node, const Rule& rule, Bounds bounds) {
  const double size = node.h > 0 ? shrunk(node.g, rule) / (node.h + rule.reg_lambda) : 0;
  return clamp(node.g > 0 ? 0 - size : size, bounds.low, bounds.high);
}

__device__ inline bool can_split(Sums node, const Rule& rule) { return node.h >= 2 * rule.min_h; }

// Scores the splits of one branch.
struct Judge {
  Sums parent;
  Rule rule;
  Bounds bounds;
  bool is_bounded;

  __device__ Judge(const Grower& s, const Branch& branch)
      : parent(branch.sums), rule(s.trees[branch.tree].rule), bounds(branch.bounds), is_bounded(s.limits.is_bounded) {}

  __device__ double parent_score() const {
    if (is_bounded) return score_at(node_weight(parent, rule, bounds), parent.g, parent.h, rule);
    return shrunk(parent.g, rule) * shrunk(parent.g, rule) / (parent.h + rule.reg_lambda);
  }

  // score(left) + score(right), with one division; -inf if either child is too light, or if their
  // weights go against `direction`. Swapping the children gives the same bits, so mirrored splits tie.
  __device__ Real split_score(Real g_left, Real h_left, Real direction) const {
    const Real g_right = parent.g - g_left, h_right = parent.h - h_left;
    const Real d_left = h_left + rule.reg_lambda, d_right = h_right + rule.reg_lambda;
    const Real refused = splat(-infinity());
    Real score;
    if (is_bounded) {
      const Real inverse = 1 / (d_left * d_right);
      const Real left = bounded_weight(g_left, d_right * inverse, rule, bounds);
      const Real right = bounded_weight(g_right, d_left * inverse, rule, bounds);
      score = score_at(left, g_left, h_left, rule) + score_at(right, g_right, h_right, rule);
      score = direction * (right - left) >= 0 ? score : refused;
    } else {
      const Real s_left = shrunk(g_left, rule), s_right = shrunk(g_right, rule);
      score = (s_left * s_left * d_right + s_right * s_right * d_left) / (d_left * d_right);
    }
    return lesser(h_left, h_right) >= rule.min_h ? score : refused;
  }
};

__device__ inline Candidate no_candidate() { return {-infinity(), {0, 0}, 0, 0, 0, kMissingRight, kByBin}; }

// Ties go to the lowest column, then the lowest bin.
__device__ inline Candidate better(const Candidate& a, const Candidate& b) {
  if (a.score != b.score) return a.score > b.score ? a : b;
  if (a.column != b.column) return a.column < b.column ? a : b;
  return a.bin <= b.bin ? a : b;
}

// The best of all threads' candidates.
__device__ inline Candidate block_best(Candidate mine) {
  return block_scan(mine, [](const Candidate& a, const Candidate& b) { return better(a, b); }).total;
}
