// From trees to margins.

constexpr int kPredictTile = 2048; // rows that visit one tree before the next
constexpr int kShallowLevels = 8;  // past these, a walk looks whether it is over

// margins[k][r] = base[k]
KERNEL(start_margins, 256, double* margins, i64 stride, int n_outputs, const double* base) {
  for_each_slice(n_outputs, stride, [&](int output, int begin, int end) {
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x) margins[output * stride + row] = base[output];
  });
}

// Takes kWalkers neighbouring rows down a tree side by side, so that their loads overlap.
// There is no branch for each row: one that reaches its leaf early steps in place.
template <class Router>
__device__ inline void walk(const Router& router, u32 (&nodes)[kWalkers], int level, int depth, i64 first_row) {
  const Route* routes = router.forest.routes;
  for (; level < depth; ++level) {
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
}

// arrive(output, tree, row, leaf), for each output's trees in turn. Some padding rows arrive too.
template <class Arrive>
__device__ inline void for_each_leaf(const Bins& bins, const Forest& forest, int n_outputs, const Root* roots,
                                     int n_trees, Arrive arrive) {
  with_router(forest, bins, [&](auto router) {
    for_each_slice(n_outputs, bins.stride, [&](int output, int first, int last) {
      for (last = lesser(last, bins.n_rows); first < last; first += kPredictTile)
        for (int t = output, end = lesser(first + kPredictTile, last); t < n_trees; t += n_outputs) {
          const Root root = roots[t];
          const HeadStart<kPredictTile> start(forest, bins, root, first, end);
          for (int row = first + threadIdx.x * kWalkers; row < end; row += blockDim.x * kWalkers) {
            if (start.levels == root.depth) {
              UNROLL for (int k = 0; k < kWalkers; ++k) arrive(output, t, (i64)row + k, start.node(row - first + k));
              continue;
            }
            u32 nodes[kWalkers];
            UNROLL for (int k = 0; k < kWalkers; ++k) nodes[k] = start.node(row - first + k);
            walk(router, nodes, start.levels, root.depth, row);
            UNROLL for (int k = 0; k < kWalkers; ++k) arrive(output, t, (i64)row + k, nodes[k]);
          }
        }
    });
  });
}

// margins[t % n_outputs][r] += the value of the leaf that row r reaches in tree t, for each t in turn
KERNEL(add_forest, 256, Bins bins, double* margins, int n_outputs, const Root* roots, int n_trees, Forest forest) {
  for_each_leaf(bins, forest, n_outputs, roots, n_trees, [&](int output, int, i64 row, u32 leaf) {
    margins[output * bins.stride + row] += forest.values[leaf];
  });
}

// leaves[r][t] = the leaf that row r reaches in tree t, counted from that tree's root
KERNEL(find_leaves, 256, Bins bins, int* leaves, const Root* roots, int n_trees, Forest forest) {
  for_each_leaf(bins, forest, 1, roots, n_trees, [&](int, int t, i64 row, u32 leaf) {
    if (row < bins.n_rows) leaves[row * n_trees + t] = leaf - roots[t].node;
  });
}
