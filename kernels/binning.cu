// Turns raw values into bins.

constexpr int kBinTile = 512;  // rows binned a column at a time, while they are in cache

// The number of edges <= x. edges[0] is -inf and unused edges are NaN, so only NaN gets bin 0.
__device__ inline int find_bin(const double* edges, double x) {
  i64 bin = 0;
  UNROLL for (int step = kBins / 2; step; step /= 2) bin += step * (i64)(x >= edges[bin + step - 1]);
  return bin;
}

// by_column[c][first_row + r] = find_bin(edges[c], table[r][features[c]])
//
// A column with watched[c] set is believed to hold only the values known[c][bin].
// If it holds any other, strays[c] becomes positive.
KERNEL(bin_values, 256, Table table, int first_row, Bins bins, const int* features, const double* edges,
       const u8* watched, const double* known, u64* strays) {
  const Share share(0, (i64)divide_up(table.n_rows, kBinTile) * bins.n_columns);
  for (i64 task = share.begin; task < share.end; ++task) {
    const int begin = task / bins.n_columns * kBinTile, end = lesser(begin + kBinTile, table.n_rows);
    const i64 column = task % bins.n_columns, offset = features[column] * table.feature_step;
    const bool watch = watched[column];
    u8* out = bins.by_column + column * bins.stride + first_row;
    bool strayed = false;
    with_values(table, [&](auto* values) {
      for (int row = begin + threadIdx.x; row < end; row += blockDim.x) {
        const double x = values[offset + row * table.row_step];
        const int bin = find_bin(edges + column * kBins, x);
        out[row] = bin;
        if (watch) strayed |= (bin != 0) & (x != known[column * kBins + bin]);
      }
    });
    if (strayed) max_atomic(strays + column, 1);
  }
}

// by_row[c / kGroup][r][c % kGroup] = by_column[c][r], with zeros after the last column.
KERNEL(interleave_bins, 256, Bins bins) {
  for_each_slice(bins.n_groups, bins.stride, [&](int group, int begin, int end) {
    const int n_columns = group_columns(bins, group);
    const u8* from = bins.by_column + group * kGroup * bins.stride;
    u8* to = bins.by_row + group * bins.stride * kGroup;
    for (i64 i = (i64)begin * kGroup + threadIdx.x; i < (i64)end * kGroup; i += blockDim.x)
      to[i] = i % kGroup < n_columns ? from[i % kGroup * bins.stride + i / kGroup] : 0;
  });
}
