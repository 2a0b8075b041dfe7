// From the hands' sums to the results. The cells of unused features are left as they are.

__device__ inline i64 sum_of_hands(const ShapSums& sums, int output, int row, i64 cell) {
  i64 sum = 0;
  for (int hand = output; hand < sums.n_hands; hand += sums.n_outputs)
    sum += cells_of_row(sums, hand, row)[cell * kAbreast];
  return sum;
}

// Shares out visit(row, output, used feature), with the rows that are abreast in turn.
template <class Visit> __device__ inline void for_each_feature(const ShapSums& sums, u32 n_used, Visit visit) {
  for_each_index((i64)divide_up(sums.n_rows, kAbreast) * kAbreast * sums.n_outputs * n_used, [&](i64 i) {
    const u32 line = i / kAbreast / n_used;
    const int row = line / sums.n_outputs * kAbreast + i % kAbreast;
    if (row < sums.n_rows) visit(row, line % sums.n_outputs, (int)(i / kAbreast % n_used));
  });
}

// out[row][output][used[i]] = the Shapley value of i
KERNEL(collect_shap_values, 256, ShapSums sums, const int* used, int n_used, i64 width, double* out) {
  for_each_feature(sums, n_used, [&](int row, int output, int i) {
    const i64 sum = sum_of_hands(sums, output, row, i);
    out[((i64)row * sums.n_outputs + output) * width + used[i]] = sum * sums.units[output];
  });
}

// out[row][output][used[i]][used[j]] = the interaction; for j = i, what the others leave of i's Shapley value
KERNEL(collect_shap_interactions, 256, ShapSums sums, const int* used, int n_used, i64 width, double* out) {
  for_each_feature(sums, n_used, [&](int row, int output, int i) {
    double* line = out + (((i64)row * sums.n_outputs + output) * width + used[i]) * width;
    const double half = sums.units[output] / 2;
    i64 rest = 0;
    for (int j = 0; j < n_used; ++j) {
      const i64 sum = sum_of_hands(sums, output, row, pair_cell(i, j));
      line[used[j]] = sum * half;
      rest += j == i ? 2 * sum : -sum;
    }
    line[used[i]] = rest * half;
  });
}
