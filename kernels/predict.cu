// From trees to margins.

constexpr int kPredictTile = 512;  // rows that visit one tree before the next

// margins[k][r] = base[k]
KERNEL(start_margins, 256, double* margins, i64 stride, int n_outputs, const double* base) {
  for_each_slice(n_outputs, stride, [&](int output, int begin, int end) {
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x) margins[output * stride + row] = base[output];
  });
}

// Takes kWalkers neighbouring rows down a tree side by side, so that their loads overlap.
// There is no branch: a row that reaches its leaf early steps in place.
__device__ inline void walk(Root root, const Route* routes, const double* values, const u8* rows, i64 stride,
                            double* margins) {
  u32 nodes[kWalkers];
  UNROLL for (u32& node : nodes) node = root.node;
  for (int level = 0; level < root.depth; ++level)
    UNROLL for (int k = 0; k < kWalkers; ++k) {
      const Route route = routes[nodes[k]];
      nodes[k] = route.left + goes_right(route, rows[route.column * stride + k]);
    }
  UNROLL for (int k = 0; k < kWalkers; ++k) margins[k] += values[nodes[k]];
}

// margins[t % n_outputs][r] += the value of the leaf that row r reaches in tree t, for each t in turn
KERNEL(add_trees, 256, Bins bins, double* margins, int n_outputs, const Root* roots, int n_trees,
       const Route* routes, const double* values) {
  for_each_slice(n_outputs, bins.stride, [&](int output, int begin, int end) {
    for (end = lesser(end, bins.n_rows); begin < end; begin += kPredictTile)
      for (int t = output; t < n_trees; t += n_outputs)
        for (i64 row = begin + threadIdx.x * kWalkers; row < lesser(begin + kPredictTile, end);
             row += blockDim.x * kWalkers)
          walk(roots[t], routes, values, bins.by_column + row, bins.stride, margins + output * bins.stride + row);
  });
}
