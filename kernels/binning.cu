// Turns raw values into bins.

constexpr int kBinTile = 128;  // the fewest rows binned a column at a time, while they are in cache

// bins[k] = the number of edges <= x[k], by binary searches that run side by side.
// edges[0] is -inf and unused edges are NaN, so only NaN gets bin 0.
__device__ inline void find_bins(const double* edges, int n_bins, const double* x, i64* bins) {
  UNROLL for (int k = 0; k < kWalkers; ++k) bins[k] = 0;
  for (int shift = 63 - __clzll(n_bins - 1); shift >= 0; --shift) {
    const double* probes = edges + (1 << shift) - 1;
    UNROLL for (int k = 0; k < kWalkers; ++k) bins[k] += (i64)(x[k] >= probes[bins[k]]) << shift;
  }
}

// by_column[c][first_row + r] = the bin of table[r][features[c]] among edges[c]
//
// A column with watched[c] set is believed to hold only the values known[c][bin].
// If it holds any other, strays[c] becomes positive. watched may be null.
KERNEL(bin_values, 256, Table table, int first_row, Bins bins, const int* features, const int* n_bins,
       const double* edges, const u8* watched, const double* known, u64* strays) {
  const int step = blockDim.x * kWalkers, tile = greater(kBinTile, step);
  const Share share(0, (i64)divide_up(table.n_rows, tile) * bins.n_columns);
  i64 begin = share.begin / bins.n_columns * tile, column = share.begin % bins.n_columns;
  for (i64 task = share.begin; task < share.end; ++task) {
    const i64 end = lesser<i64>(begin + tile, table.n_rows);
    const bool watch = watched && watched[column];
    u8* out = bins.by_column + column * bins.stride + first_row;
    bool strayed = false;
    for (i64 first = begin + threadIdx.x * kWalkers; first < end; first += step) {
      // Walkers past the end repeat the last row.
      const auto row = [&](int k) { return lesser(first + k, end - 1); };
      double x[kWalkers];
      i64 found[kWalkers];
      with_values(table, [&](auto* values) {
        values += features[column] * table.feature_step;
        UNROLL for (int k = 0; k < kWalkers; ++k) x[k] = values[row(k) * table.row_step];
      });
      find_bins(edges + column * kBins, n_bins[column], x, found);
      UNROLL for (int k = 0; k < kWalkers; ++k) out[row(k)] = found[k];
      if (watch)
        UNROLL for (int k = 0; k < kWalkers; ++k) strayed |= found[k] && x[k] != known[column * kBins + found[k]];
    }
    if (strayed) max_atomic(strays + column, 1);
    if (++column == bins.n_columns) column = 0, begin += tile;
  }
}

// by_row[c / kGroup][r][c % kGroup] = by_column[c][r], with zeros after the last column.
KERNEL(interleave_bins, 256, Bins bins) {
  constexpr int kWords = kGroup / 4;
  for_each_slice(bins.n_groups, bins.stride, [&](int group, int begin, int end) {
    const int n_columns = group_columns(bins, group);
    const u8* from = bins.by_column + group * kGroup * bins.stride;
    u32* to = (u32*)group_rows(bins, group);
    for (u64 i = (u64)begin * kWords + threadIdx.x; i < (u64)end * kWords; i += blockDim.x) {
      u32 word = 0;
      UNROLL for (int byte = 0; byte < 4; ++byte) {
        const int column = i % kWords * 4 + byte;
        if (column < n_columns) word |= (u32)from[column * bins.stride + i / kWords] << 8 * byte;
      }
      to[i] = word;
    }
  });
}
