// From the hands' sums to the results. The cells of unused features are left as they are.

constexpr int kPairsAhead = 16;  // to prefetch, since down a column of the triangle no CPU can guess the next

// One output of kLanes rows. Each row has `size` results for each output.
struct Collector {
  const ShapSums& sums;
  int row, output;
  double* out;
  i64 size;

  // `later` is a cell that will soon be wanted.
  __device__ Whole sum_of_hands(i64 cell, i64 later = 0) const {
    Whole sum = {};
    for (int hand = output; hand < sums.n_hands; hand += sums.n_outputs) {
      const i64* cells = cells_of_row(sums, hand, row);
      prefetch(cells + later * kAbreast);
      sum += load(cells + cell * kAbreast);
    }
    return sum;
  }

  __device__ void put(i64 place, Whole halves) const {
    const double half = sums.units[output] / 2;
    for (int k = 0; k < lesser(kLanes, sums.n_rows - row); ++k)
      out[((i64)(row + k) * sums.n_outputs + output) * size + place] = lane(halves, k) * half;
  }
};

// Shares out visit(collector, used feature), with the rows that are abreast in turn.
template <class Visit>
__device__ inline void for_each_feature(const ShapSums& sums, u32 n_used, double* out, i64 size, Visit visit) {
  for_each_index((i64)divide_up(sums.n_rows, kAbreast) * kWarp * sums.n_outputs * n_used, [&](i64 i) {
    const int line = i / kWarp / n_used, row = line / sums.n_outputs * kAbreast + i % kWarp * kLanes;
    if (row < sums.n_rows) visit(Collector{sums, row, line % sums.n_outputs, out, size}, (int)(i / kWarp % n_used));
  });
}

// out[row][output][used[i]] = the Shapley value of i
KERNEL(collect_shap_values, 256, ShapSums sums, const int* used, int n_used, i64 width, double* out) {
  for_each_feature(sums, n_used, out, width, [&](const Collector& rows, int i) {
    rows.put(used[i], 2 * rows.sum_of_hands(i));
  });
}

// out[row][output][used[i]][used[j]] = the interaction; for j = i, what the others leave of i's Shapley value
KERNEL(collect_shap_interactions, 256, ShapSums sums, const int* used, int n_used, i64 width, double* out) {
  for_each_feature(sums, n_used, out, width * width, [&](const Collector& rows, int i) {
    Whole rest = {};
    for (int j = 0; j < n_used; ++j) {
      const Whole sum = rows.sum_of_hands(pair_cell(i, j), pair_cell(i, lesser(j + kPairsAhead, n_used - 1)));
      rows.put(used[i] * width + used[j], sum);
      rest += j == i ? 2 * sum : -sum;
    }
    rows.put(used[i] * width + used[i], rest);
  });
}
