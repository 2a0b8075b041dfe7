// Bins a sparse table into ordinary columns. Features that have no column cost one look-up for each entry.

// by_column[c][first_row + r] = usual[c], for r < n_rows
KERNEL(fill_usual_bins, 256, Bins bins, int first_row, int n_rows, const u8* usual) {
  for (int column = blockIdx.x; column < bins.n_columns; column += gridDim.x) {
    u8* out = bins.by_column + column * bins.stride + first_row;
    const u8 bin = usual[column];
    for (int row = threadIdx.x; row < n_rows; row += blockDim.x) out[row] = bin;
  }
}

// by_column[c][first_row + r] = the bin of row r's entry for c's feature. Feature f < n_features has the columns
// [first_columns[f], first_columns[f + 1]), and column c the thresholds cuts[cut_starts[c] ...].
KERNEL(bin_entries, 256, SparseTable table, int first_row, Bins bins, const int* first_columns,
       u32 n_features, const i64* cut_starts, const double* cuts) {
  const Share share(0, table.n_rows);
  for (int row = share.begin + threadIdx.x / kWarp; row < share.end; row += blockDim.x / kWarp)
    for (i64 i = table.starts[row] + threadIdx.x % kWarp, end = table.starts[row + 1]; i < end; i += kWarp) {
      const u32 feature = table.features[i];
      if (feature >= n_features) continue;
      for (int column = first_columns[feature]; column < first_columns[feature + 1]; ++column) {
        const double x = table.is_double ? ((const double*)table.values)[i] : ((const float*)table.values)[i];
        const double* own = cuts + cut_starts[column];
        int reached = 0;
        for (int left = cut_starts[column + 1] - cut_starts[column]; left; left /= 2)
          reached += (x >= own[reached + left / 2]) * (left - left / 2);
        bins.by_column[column * bins.stride + first_row + row] = x == x ? 1 + reached : 0;
      }
    }
}
