// Turns raw values into bins.

template <class T> __device__ inline void read_values(const T* from, i64 step, int count, double* to) {
  for (int k = 0; k < count; ++k) to[k] = from[k * step];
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

// Transposes the 8 x 8 bytes in each lane, by swapping ever smaller blocks.
__device__ inline void transpose_bytes(Whole (&words)[8]) {
  UNROLL for (int stage = 0; stage < 3; ++stage) {
    const int span = 4 >> stage;
    const i64 low = span == 4 ? 0x00000000ffffffffLL : span == 2 ? 0x0000ffff0000ffffLL : 0x00ff00ff00ff00ffLL;
    UNROLL for (int i = 0; i < 8; ++i) {
      if (i & span) continue;
      const Whole swapped = (words[i] >> 8 * span ^ words[i | span]) & low;
      words[i | span] ^= swapped, words[i] ^= swapped << 8 * span;
    }
  }
}

// rows[r][i] = by_column[column_of(i)][r] for r in [begin, end), or 0 where that column is -1.
// A lane takes 8 rows of 8 columns.
template <class ColumnOf>
__device__ inline void interleave(const Bins& bins, ColumnOf column_of, int begin, int end, u8* rows) {
  constexpr int kWords = kGroup / 8;
  for (int task = threadIdx.x; task < (end - begin) / (8 * kLanes) * kWords; task += blockDim.x) {
    const i64 word = task % kWords, row = begin + task / kWords * 8 * kLanes;
    Whole words[8];
    UNROLL for (int i = 0; i < 8; ++i) {
      const int column = column_of(word * 8 + i);
      words[i] = column < 0 ? Whole{} : load((const i64*)(bins.by_column + column * bins.stride + row));
    }
    transpose_bytes(words);
    UNROLL for (int k = 0; k < kLanes; ++k)
      UNROLL for (int i = 0; i < 8; ++i) ((i64*)rows)[(row + 8 * k + i) * kWords + word] = lane(words[i], k);
  }
}

// by_row[c / kGroup][r][c % kGroup] = by_column[c][r], with zeros after the last column.
KERNEL(interleave_bins, 256, Bins bins) {
  for_each_slice(bins.n_groups, bins.stride, [&](int group, int begin, int end) {
    const auto column_of = [&](int i) { return group * kGroup + i < bins.n_columns ? group * kGroup + i : -1; };
    interleave(bins, column_of, begin, end, bins.by_row + group * bins.stride * kGroup);
  });
}
