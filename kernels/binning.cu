// Turns raw values into bins.

template <class T> __device__ inline void read_values(const T* from, i64 step, int count, double* to) {
  for (int k = 0; k < count; ++k) to[k] = from[k * step];
}

__device__ inline double value_at(const Table& table, i64 row, i64 feature) {
  const i64 cell = row * table.row_step + feature * table.feature_step;
  return table.is_double ? ((const double*)table.data)[cell] : ((const float*)table.data)[cell];
}

// An integer that orders as x does, and compares several times faster. NaN gets the lowest.
__device__ inline u64 order_key(double x) {
  const i64 bits = bits_of(x + 0.0);  // which turns -0.0 into 0.0
  return (bits ^ (bits >> 63 | 1ULL << 63)) & -(u64)((u64)bits << 1 <= 0x7ffULL << 53);
}

// The number of edges <= key, for `count` keys side by side.
//
// The edges' keys form a search tree in heap order. The lowest is that of -inf, so only NaN gets
// bin 0. Unused ones send everything left, so a column with few bins starts part of the way down.
__device__ inline void find_bins(const u64* heap, int n_bins, const u64* keys, int count, u8* __restrict bins) {
  const int depth = 64 - __clzll(n_bins - 1);
  for (int first = 0; first < count; first += kLanes) {
    u64 nodes[kLanes];
    UNROLL for (u64& node : nodes) node = kBins >> depth;
    for (int level = 0; level < depth; ++level)
      UNROLL for (int k = 0; k < kLanes; ++k) nodes[k] += nodes[k] + (keys[first + k] >= heap[nodes[k]]);
    UNROLL for (int k = 0; k < kLanes; ++k) bins[first + k] = nodes[k] - kBins;
  }
}

// by_column[c][first_row + r] = the bin of table[r][features[c]] among the edges in heaps[c]
//
// Within watches[c], a column is believed to hold only the values with keys known[c][bin].
// If it holds any other, strays[c] becomes positive. watches may be null.
// A task is one column of a tile of rows, and a tile's columns follow each other while it is in cache.
KERNEL(bin_values, 256, Table table, int first_row, Bins bins, const int* features, const int* n_bins,
       const u64* heaps, const Watch* watches, const u64* known, u64* strays) {
  constexpr int kStrip = kLanes * kLanes;  // rows for each thread
  const int tile = blockDim.x * kStrip;
  const Share share(0, (i64)divide_up(table.n_rows, tile) * bins.n_columns);
  i64 begin = share.begin / bins.n_columns * tile + threadIdx.x * kStrip, column = share.begin % bins.n_columns;
  for (i64 task = share.begin; task < share.end && begin < table.n_rows; ++task) {
    const int count = lesser<i64>(kStrip, table.n_rows - begin);
    double x[kStrip];
    u64 keys[kStrip] = {};
    u8 found[kStrip];
    const i64 first = begin * table.row_step + features[column] * table.feature_step;
    if (table.is_double) read_values((const double*)table.data + first, table.row_step, count, x);
    else read_values((const float*)table.data + first, table.row_step, count, x);
    for (int k = 0; k < count; ++k) keys[k] = order_key(x[k]);
    find_bins(heaps + column * kBins, n_bins[column], keys, count, found);
    u8* out = bins.by_column + column * bins.stride + first_row + begin;
    for (int k = 0; k < count; ++k) out[k] = found[k];
    if (watches && watches[column].high) {
      const Watch watch = watches[column];
      bool strayed = false;
      for (int k = 0; k < count; ++k)
        strayed |= (keys[k] >= watch.low) & (keys[k] < watch.high) & (keys[k] != known[column * kBins + found[k]]);
      if (strayed) max_atomic(strays + column, 1);
    }
    if (++column == bins.n_columns) column = 0, begin += tile;
  }
}
