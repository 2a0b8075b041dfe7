// Moves each fork's rows to its children in one pass: lefts fill its range from the front, rights
// from the back. Their order within a child varies from run to run, and no sum depends on it.

constexpr int kPartitionTile = 4096;

struct PartitionTile : TwoEnded<kPartitionTile> {
  int places[2];

  // Places row_at(0 .. count) in to[begin, end), which other blocks are filling too.
  template <class RowAt, class GoesRight>
  __device__ void place(int count, RowAt row_at, GoesRight goes_right, int* to, int begin, int end, Placed& placed) {
    const int n_left = fill(count, row_at, goes_right), n_right = count - n_left;
    if (threadIdx.x == 0) {
      places[0] = begin + add_atomic(&placed.left, n_left);
      places[1] = end - add_atomic(&placed.right, n_right) - n_right;
    }
    __syncthreads();
    int *lefts = to + places[0], *rights = to + places[1];
    for (int i = threadIdx.x; i < n_left; i += blockDim.x) lefts[i] = rows[i];
    for (int i = threadIdx.x; i < n_right; i += blockDim.x) rights[i] = rows[count - 1 - i];
    __syncthreads();
  }
};

// is_right(route, row) says which way a fork sends a row.
template <class IsRight> __device__ inline void partition(const Grower& s, int level, PartitionTile& tile, IsRight is_right) {
  for_each_span(s.starts, 1, 0, s.counters->n_forks, [&](int index, int, int begin, int end) {
    Fork& fork = s.forks[index];
    const Route route = s.forest.routes[fork.node];
    for (end = lesser(end, fork.end - fork.begin); begin < end; begin += kPartitionTile) {
      const int* from = rows_of(s, level) + fork.begin + begin;
      const int count = lesser(kPartitionTile, end - begin);
      const auto row_at = [&](int i) { return from[i]; };
      const auto goes_right = [&](int i) { return is_right(route, from[i]); };
      tile.place(count, row_at, goes_right, rows_of(s, level + 1), fork.begin, fork.end, fork.placed);
    }
  });
}

KERNEL(partition_rows, 256, Grower s, int level) {
  SHARED(PartitionTile, tile);
  with_router(s.forest, s.bins, [&](auto router) {
    partition(s, level, tile, [&](const Route& route, int row) { return router.goes_right(route, row); });
  });
}
