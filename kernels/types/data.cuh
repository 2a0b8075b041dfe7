// Raw and binned values.
#pragma once

constexpr int kBins = 256;     // bins of a column; bin 0 holds the missing values
constexpr int kGroup = 32;     // columns that share a 32-byte row and a histogram piece
constexpr int kRowBlock = 64;  // per-row arrays are padded to a multiple of this

// Raw values: cell (r, f) is data[r * row_step + f * feature_step]. NaN is missing.
struct Table {
  const void* data;
  i64 row_step, feature_step;
  int n_rows, is_double;
};

// Binned values. A column is a feature, or one range of a feature that has more than kBins bins.
struct Bins {
  u8* by_column;  // [column][stride]
  u8* by_row;     // [group][stride][kGroup]; training data only
  const double* values;  // [column][stride]; only for trees that split between raw values
  i64 stride;     // n_rows, padded
  int n_rows, n_columns, n_groups;
};

// The keys of the values that a column must check while binning: low <= key < high.
struct Watch {
  u64 low, high;
};
