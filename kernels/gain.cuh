// What a node is worth, and which of two splits is better. With S(G) = sign(G) max(|G| - alpha, 0):
//
//   weight = -S(G) / (H + lambda)
//   score  = S(G)^2 / (H + lambda)
//   gain   = score(left) + score(right) - score(parent)
#pragma once

// |S(G)|
template <class T> __device__ inline T shrunk(T g, const Rule& rule) {
  return greater(magnitude(g) - rule.reg_alpha, T{});
}

__device__ inline double node_weight(Sums node, const Rule& rule) {
  const double size = node.h > 0 ? shrunk(node.g, rule) / (node.h + rule.reg_lambda) : 0;
  return node.g > 0 ? 0 - size : size;
}

__device__ inline double node_score(Sums node, const Rule& rule) {
  return shrunk(node.g, rule) * shrunk(node.g, rule) / (node.h + rule.reg_lambda);
}

// score(left) + score(right), with one division; -1 if either child is too light.
// Swapping the children gives the same bits, so mirrored splits tie exactly.
__device__ inline Real split_score(Real g_left, Real h_left, Sums parent, const Rule& rule) {
  const Real h_right = parent.h - h_left;
  const Real s_left = shrunk(g_left, rule), s_right = shrunk(parent.g - g_left, rule);
  const Real d_left = h_left + rule.reg_lambda, d_right = h_right + rule.reg_lambda;
  const Real score = (s_left * s_left * d_right + s_right * s_right * d_left) / (d_left * d_right);
  return lesser(h_left, h_right) >= rule.min_h ? score : splat(-1);
}

__device__ inline bool can_split(Sums node, const Rule& rule) { return node.h >= 2 * rule.min_h; }

__device__ inline Candidate no_candidate() { return {-1, {0, 0}, 0, 0, kMissingRight}; }

// Ties go to the lowest column, then the lowest bin.
__device__ inline Candidate better(const Candidate& a, const Candidate& b) {
  if (a.score != b.score) return a.score > b.score ? a : b;
  if (a.column != b.column) return a.column < b.column ? a : b;
  return a.bin <= b.bin ? a : b;
}
