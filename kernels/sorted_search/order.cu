// Once for each fit: keeps the raw values, and sorts each column's rows by them.

// values[c][first_row + r] = table[r][features[c]]. A tile's columns follow each other while it is in cache.
KERNEL(copy_values, 256, Table table, int first_row, const int* features, int n_columns, i64 stride, double* values) {
  constexpr int kTile = 256;
  const Share share(0, (i64)divide_up(table.n_rows, kTile) * n_columns);
  for (i64 task = share.begin; task < share.end; ++task) {
    const int column = task % n_columns, begin = task / n_columns * kTile, end = lesser(begin + kTile, table.n_rows);
    const int feature = features[column];
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x)
      values[column * stride + first_row + row] = value_at(table, row, feature);
  }
}

// The sorter's input for `count` columns. Missing values get the lowest key, 0.
// In a column that `is_rounded`, values tie if they are equal as float32.
KERNEL(key_values, 256, Bins bins, const int* columns, const u8* is_rounded, int count, u64* keys, int* rows) {
  for_each_slice(count, bins.stride, [&](int i, int begin, int end) {
    const double* values = bins.values + columns[i] * bins.stride;
    for (int row = begin + threadIdx.x; row < lesser(end, bins.n_rows); row += blockDim.x) {
      const double x = is_rounded[columns[i]] ? (float)values[row] : values[row];
      keys[i * bins.stride + row] = x == x ? sort_key(finite_value(x)) : 0;
      rows[i * bins.stride + row] = row;
    }
  });
}

// 1 + the position of the first of the sorted keys that equals keys[at]; 0 for a missing value.
__device__ inline int rank_by_bisection(const u64* keys, int at) {
  int low = 0;
  for (int high = at; low < high;) {
    const int middle = low + (high - low) / 2;
    if (keys[middle] < keys[at]) low = middle + 1;
    else high = middle;
  }
  return keys[at] ? low + 1 : 0;
}

// The sorter's output as entries, with those ranks for keys. Also counts each column's distinct values.
KERNEL(rank_values, 256, Bins bins, const int* columns, int count, const u64* keys, const int* rows, Entry* order,
       int* n_distinct) {
  for_each_slice(count, bins.stride, [&](int i, int begin, int end) {
    const u64* sorted = keys + i * bins.stride;
    Entry* to = order + columns[i] * bins.stride;
    end = lesser(end, bins.n_rows);
    int rank = begin < end ? rank_by_bisection(sorted, begin) : 0, distinct = 0;
    for (int base = begin; base < end; base += blockDim.x) {
      const int at = base + threadIdx.x;
      const bool is_new = at < end && sorted[at] != (at ? sorted[at - 1] : 0);
      const auto ranks = block_scan(is_new ? at + 1 : rank, [](int a, int b) { return greater(a, b); });
      if (at < end) to[at] = {rows[i * bins.stride + at], ranks.through};
      rank = ranks.total, distinct += is_new;
    }
    distinct = block_sum(distinct);
    if (threadIdx.x == 0) add_atomic(n_distinct + columns[i], distinct);
  });
}
