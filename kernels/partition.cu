// Moves each fork's rows to its children in one pass: lefts fill its range from the front, rights
// from the back. Their order within a child varies from run to run, and no sum depends on it.

constexpr int kPartitionTile = 4096;
constexpr int kPrefetchBins = 48;

__device__ inline void partition_tile(Fork& fork, Route route, const u8* column, const int* from, int count, int* to) {
  SHARED(int[kPartitionTile], tile);
  SHARED(int[2], counts);
  SHARED(int[2], places);
  TwoEnded slots(counts, count);
  for (int base = 0; base < count; base += blockDim.x * kInFlight) {
    prefetch(column + from[lesser(base + kPrefetchBins, count - 1)]);
    int rows[kInFlight];
    u8 bins[kInFlight];
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      rows[k] = from[lesser<int>(base + k * blockDim.x + threadIdx.x, count - 1)];
      bins[k] = column[rows[k]];
    }
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      const bool valid = (int)(base + k * blockDim.x + threadIdx.x) < count;
      const auto slot = slots.claim(valid, goes_right(route, bins[k]));
      if (valid) tile[slot] = rows[k];
    }
  }
  const int n_left = slots.count_lefts(), n_right = count - n_left;
  if (threadIdx.x == 0) {
    places[0] = fork.begin + add_atomic(&fork.n_left, n_left);
    places[1] = fork.end - add_atomic(&fork.n_right, n_right) - n_right;
  }
  __syncthreads();
  int *lefts = to + places[0], *rights = to + places[1];
  for (int i = threadIdx.x; i < n_left; i += blockDim.x) lefts[i] = tile[i];
  for (int i = threadIdx.x; i < n_right; i += blockDim.x) rights[i] = tile[count - 1 - i];
  __syncthreads();
}

KERNEL(partition_rows, 256, Grower s, int level) {
  for_each_span(s.starts, 1, 0, s.counters->n_forks, [&](int index, int, int begin, int end) {
    Fork& fork = s.forks[index];
    const Route route = s.routes[fork.node];
    const u8* column = s.bins.by_column + route.column * s.bins.stride;
    const int* from = rows_of(s, level) + fork.begin;
    end = lesser(end, fork.end - fork.begin);
    for (; begin < end; begin += kPartitionTile)
      partition_tile(fork, route, column, from + begin, lesser(kPartitionTile, end - begin), rows_of(s, level + 1));
  });
}
