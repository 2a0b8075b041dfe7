// Raw and binned values.
#pragma once

constexpr int kBins = 256;     // bins of a column; bin 0 holds the missing values
constexpr int kGroup = 32;     // columns that share a 32-byte row and a histogram piece
constexpr int kRowBlock = 64;  // per-row arrays are padded to a multiple of this
constexpr int kFolds = 5;      // of the rows, for target statistics

// Raw values: cell (r, f) is data[r * row_step + f * feature_step]. NaN is missing.
struct Table {
  const void* data;
  i64 row_step, feature_step;
  int n_rows, is_double;
};

// Binned values. A column is a feature, or one range of a feature that has more than kBins bins.
struct Bins {
  u8* by_column;         // [column][stride]
  const double* values;  // [column][stride]; only for trees that split between raw values
  i64 stride;            // n_rows, padded
  int n_rows, n_columns;
};

// The keys of the values that a column must check while binning: low <= key < high.
struct Watch {
  u64 low, high;
};

// From a categorical feature's values to its codes, which are [n_columns][n_keys].
struct Lookup {
  i64 first_key;  // of its ascending keys; -1 if they are 0, 1, 2, ...
  i64 first_code;
  int feature, column, n_columns, n_keys;
  i64 unnamed;  // if not 0, values are read as XGBoost reads its codes, and those that are no key get this code
};

// Columns of bins that hold the number of each row's category, lowest byte first. 0 is missing.
struct Numbers {
  const u8* digits;        // [n_digits][stride]
  const int* row_numbers;  // as a Grower's
  i64 stride;
  int n_digits;
};
