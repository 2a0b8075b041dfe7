// Which features a node may split on.
#pragma once

enum Draw { kDrawRows, kDrawForTree, kDrawForNodes, kDrawForLevel };

__device__ inline u64 key_of(const Grower& s, int tree, int draw) {
  const u64 round = mix(mix(0, s.limits.seed), s.counters->first_round + s.counters->round);
  return mix(mix(round, s.trees[tree].index), draw);
}

// Draws `count` of n by shuffling them. `place` becomes its place among those drawn.
__device__ inline bool is_drawn(u64 key, u32& place, u32 count, u32 n) {
  if (count < n) place = shuffled(key, place, n);
  return place < count;
}

__device__ inline bool tree_allows(const Grower& s, int tree, u32 feature) {
  return is_drawn(key_of(s, tree, kDrawForTree), feature, s.limits.per_tree, s.limits.n_features);
}

// Whether the features above the node are all this one, or share an interaction constraint with it.
__device__ inline bool may_interact(const Grower& s, int node, int feature) {
  const int n_words = s.limits.partner_words;
  for (int word = 0; word < n_words; ++word) {
    u64 common = s.limits.partners[(i64)feature * n_words + word];
    bool is_alone = true;
    for (int above = s.nodes[node].parent; above >= 0; above = s.nodes[above].parent) {
      const int other = s.columns[s.nodes[above].column].feature;
      common &= s.limits.partners[(i64)other * n_words + word], is_alone &= other == feature;
    }
    if (common || is_alone) return true;
  }
  return n_words == 0;
}

// A node draws from its level's features, and a level from its tree's.
__device__ inline bool allows(const Grower& s, const Branch& branch, int column) {
  const Limits& limits = s.limits;
  if (!limits.is_restricted) return true;
  const int feature = s.columns[column].feature;
  u32 place = feature;
  return is_drawn(key_of(s, branch.tree, kDrawForTree), place, limits.per_tree, limits.n_features) &&
         is_drawn(key_of(s, branch.tree, kDrawForLevel + branch.level), place, limits.per_level, limits.per_tree) &&
         is_drawn(branch.key, place, limits.per_node, limits.per_level) &&
         (branch.level == 0 || may_interact(s, branch.node, feature));
}
