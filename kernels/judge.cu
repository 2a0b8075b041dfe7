// Shows what training made of each split that it could try at one node, after the tree has grown alone with eta = 1.

// The branch at the end of a path from the root, as plan_level opens it. It has no rows.
__device__ inline Branch branch_at(const Grower& s, const int* path, int depth, Sums sums) {
  const Tree& tree = s.trees[0];
  Branch branch = {sums, tree.bounds, key_of(s, 0, kDrawForNodes), 0, path[depth], depth, 0, 0, 0, 0, 0};
  for (int level = 0; level < depth; ++level) {
    const Node& node = s.nodes[path[level]];
    const Route& route = s.forest.routes[path[level]];
    const int side = path[level + 1] - node.left;
    const bool parts_missing = route.is_raw ? s.forest.thresholds[route.detail] == -infinity() : node.bin == 0;
    const double middle = (s.forest.values[node.left] + s.forest.values[node.left + 1]) / 2 * tree.g_scale / tree.h_scale;
    branch.bounds = narrowed(branch.bounds, parts_missing ? 0 : s.columns[node.column].direction, side, middle);
    branch.key = mix(branch.key, side);
  }
  return branch;
}

// Fills in each offer's score and gain, as if nothing barred it, and what does. A set's `n_levels` are
// those that the branch has rows of.
KERNEL(judge_offers, 128, Grower s, const int* path, int depth, Sums sums, int column, int n_levels,
       Offer* offers, i64 n_offers) {
  const Branch branch = branch_at(s, path, depth, sums);
  const Judge judge(s, branch);
  const Merit merit(s, branch, [&](int) { return column; }, n_levels);
  Judge lenient = judge;
  lenient.rule.min_h = -infinity();
  int bar = kUnbarred;
  if (!allows(s, branch, column)) bar = may_interact(s, branch.node, s.columns[column].feature) ? kUndrawn : kUnpartnered;
  for_each_index(n_offers, [&](i64 i) {
    Offer& offer = offers[i];
    const auto score = [&](const Judge& by, double direction) {
      return lane(by.split_score(splat(offer.left.g), splat(offer.left.h), splat(direction)), 0);
    };
    const double direction = offer.parts_missing ? 0 : s.columns[column].direction;
    offer.score = lane(merit.of(splat(score(lenient, 0)), splat(offer.left.h)), 0);
    offer.gain = score(lenient, 0) - judge.parent_score();
    offer.bar = bar                                      ? bar
                : score(judge, 0) == -infinity()         ? kTooLight
                : score(judge, direction) == -infinity() ? kWrongWay
                                                         : kUnbarred;
  });
}
