// From trees to margins.

constexpr int kPredictTile = 512;  // rows that visit one tree before the next
constexpr int kShallowLevels = 8;  // past these, a walk looks whether it is over

// margins[k][r] = base[k]
KERNEL(start_margins, 256, double* margins, i64 stride, int n_outputs, const double* base) {
  for_each_slice(n_outputs, stride, [&](int output, int begin, int end) {
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x) margins[output * stride + row] = base[output];
  });
}

// Takes kWalkers neighbouring rows down a tree side by side, so that their loads overlap, and calls
// arrive(k, leaf). There is no branch for each row: one that reaches its leaf early steps in place.
template <class Router, class Arrive>
__device__ inline void walk(const Router& router, Root root, i64 first_row, Arrive arrive) {
  const Route* routes = router.forest.routes;
  u32 nodes[kWalkers];
  UNROLL for (u32& node : nodes) node = root.node;
  for (int level = 0; level < root.depth; ++level) {
    if (level >= kShallowLevels && level % 2 == 0) {
      u32 moves = 0;
      UNROLL for (u32 node : nodes) moves |= node ^ routes[node].left;
      if (!moves) break;
    }
    UNROLL for (int k = 0; k < kWalkers; ++k) {
      const Route route = routes[nodes[k]];
      nodes[k] = route.left + router.goes_right(route, first_row + k);
    }
  }
  UNROLL for (int k = 0; k < kWalkers; ++k) arrive(k, nodes[k]);
}

// visit(router, output, tree, first of kWalkers rows), for each output's trees in turn.
template <class Visit>
__device__ inline void for_each_walk(const Bins& bins, const Forest& forest, int n_outputs, int n_trees, Visit visit) {
  with_router(forest, bins, [&](auto router) {
    for_each_slice(n_outputs, bins.stride, [&](int output, int begin, int end) {
      for (end = lesser(end, bins.n_rows); begin < end; begin += kPredictTile)
        for (int t = output; t < n_trees; t += n_outputs)
          for (i64 row = begin + threadIdx.x * kWalkers; row < lesser(begin + kPredictTile, end);
               row += blockDim.x * kWalkers)
            visit(router, output, t, row);
    });
  });
}

// margins[t % n_outputs][r] += the value of the leaf that row r reaches in tree t, for each t in turn
KERNEL(add_forest, 256, Bins bins, double* margins, int n_outputs, const Root* roots, int n_trees, Forest forest) {
  for_each_walk(bins, forest, n_outputs, n_trees, [&](const auto& router, int output, int t, i64 row) {
    double* own = margins + output * bins.stride + row;
    walk(router, roots[t], row, [&](int k, u32 leaf) { own[k] += forest.values[leaf]; });
  });
}

// leaves[r][t] = the leaf that row r reaches in tree t, counted from that tree's root
KERNEL(find_leaves, 256, Bins bins, int* leaves, const Root* roots, int n_trees, Forest forest) {
  for_each_walk(bins, forest, 1, n_trees, [&](const auto& router, int, int t, i64 row) {
    walk(router, roots[t], row, [&](int k, u32 leaf) {
      if (row + k < bins.n_rows) leaves[(row + k) * n_trees + t] = leaf - roots[t].node;
    });
  });
}
