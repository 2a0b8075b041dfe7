// Where a row's values are.
#pragma once

// Rows that run in step keep theirs side by side: [row / kAbreast][value][row % kAbreast].
constexpr int kAbreast = kWarp * kLanes;
template <class T> __device__ inline T* values_of_row(T* all, i64 row, i64 n_values) {
  return all + row / kAbreast * n_values * kAbreast + row % kAbreast;
}

__device__ inline i64* cells_of_row(const ShapSums& sums, int hand, int row) {
  return values_of_row(sums.cells, (i64)hand * divide_up(sums.n_rows, kAbreast) * kAbreast + row, sums.n_cells);
}

// Pairs are in a triangle. On its diagonal are the features' own Shapley values.
__device__ inline i64 pair_cell(u32 i, u32 j) { return (u64)greater(i, j) * (greater(i, j) + 1) / 2 + lesser(i, j); }
