// Walks rows down trees: margins[output][r] += the value of the leaf that row r reaches.

constexpr int kPredictTile = 512;  // rows that visit one tree before the next

// Takes `depth` steps with no branch, on kWalkers independent rows at a time, so that their loads
// overlap. next(node, row) must leave a leaf where it is. begin and end are multiples of kRowBlock.
template <class Next, class Arrive>
__device__ inline void walk_rows(int begin, int end, int root, int depth, Next next, Arrive arrive) {
  for (i64 first = begin + threadIdx.x * kWalkers; first < end; first += blockDim.x * kWalkers) {
    u32 nodes[kWalkers];
    UNROLL for (u32& node : nodes) node = root;
    for (int level = 0; level < depth; ++level)
      UNROLL for (int k = 0; k < kWalkers; ++k) nodes[k] = next(nodes[k], first + k);
    UNROLL for (int k = 0; k < kWalkers; ++k) arrive(nodes[k], first + k);
  }
}

// margins[k][r] = base[k]
KERNEL(start_margins, 256, double* margins, i64 stride, int n_outputs, const double* base) {
  for_each_slice(n_outputs, stride, [&](int output, int begin, int end) {
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x) margins[output * stride + row] = base[output];
  });
}

// The trees just grown, on binned rows: the training data or an evaluation set.
KERNEL(add_new_trees, 256, Bins bins, double* margins, const Tree* trees, int n_trees, const Route* routes,
       const Node* nodes) {
  for_each_slice(n_trees, bins.stride, [&](int t, int begin, int end) {
    double* out = margins + trees[t].output * bins.stride;
    const auto next = [&](u32 node, i64 row) {
      const Route& route = routes[node];
      return route.left + goes_right(route, bins.by_column[route.column * bins.stride + row]);
    };
    walk_rows(begin, end, trees[t].root, trees[t].depth, next, [&](u32 leaf, i64 row) { out[row] += nodes[leaf].value; });
  });
}

// A model's trees, in order, on raw rows. Tree t adds to output t % n_outputs.
KERNEL(add_forest, 256, Table table, double* margins, i64 stride, int n_outputs, const int* roots,
       const int* depths, int n_trees, const Step* steps, const double* leaf_values) {
  const Share share(0, divide_up(table.n_rows, kRowBlock));
  with_values(table, [&](auto* values) {
    const auto next = [&](u32 node, i64 row) {
      const Step& step = steps[node];
      const double x = values[lesser<i64>(row, table.n_rows - 1) * table.row_step + step.feature / 2 * table.feature_step];
      return step.left + ((x >= step.threshold) | ((x != x) & ~step.feature));
    };
    for (int begin = share.begin * kRowBlock; begin < share.end * kRowBlock; begin += kPredictTile) {
      const int end = lesser<int>(begin + kPredictTile, share.end * kRowBlock);
      for (int t = 0; t < n_trees; ++t) {
        double* out = margins + t % n_outputs * stride;
        walk_rows(begin, end, roots[t], depths[t], next, [&](u32 leaf, i64 row) { out[row] += leaf_values[leaf]; });
      }
    }
  });
}

// out[r][k] = link(margins[.][r])_k. kLikeliestClass gives one value a row.
KERNEL(apply_link, 256, const double* margins, i64 stride, int n_outputs, int n_rows, int link, double* out) {
  const int width = link == kLikeliestClass ? 1 : n_outputs;
  for_each_row(stride, [&](i64 row) {
    const auto put = [&](int k, Real value) {
      for (int i = 0; i < kLanes && row + i < n_rows; ++i) out[(row + i) * width + k] = lane(value, i);
    };
    const auto margin = [&](int k) { return load(margins + k * stride + row); };
    if (link == kIdentity || link == kSigmoid) {
      for (int k = 0; k < n_outputs; ++k) put(k, link == kSigmoid ? sigmoid(margin(k)) : margin(k));
      return;
    }
    const Softmax softmax(margins + row, stride, n_outputs);
    if (link == kLikeliestClass) return put(0, softmax.likeliest);
    for (int k = 0; k < n_outputs; ++k) put(k, softmax.probability(margin(k)));
  });
}
