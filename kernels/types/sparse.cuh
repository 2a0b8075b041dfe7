// Sparse matrices, and the search for their splits.
#pragma once

// Raw values in compressed rows. No row has a feature twice.
struct SparseTable {
  const i64* starts;  // [row + 1]
  const int* features;
  const void* values;
  int n_rows, is_double;
};

// Binned values by column. A column lists the rows that are not in its usual bin, by ascending bin.
struct Entries {
  const i64* starts;  // [column + 1]
  const int* rows;
  const u8* bins;
  const u8* usual;    // [column] the bin of an absent entry
  const int* places;  // [column] where `full` has it too, or -1
  Bins full;          // the few columns that list many rows
};

// The level of the tree that is being grown. Its nodes are [first, end) in the store.
struct Frontier {
  int root, first, end;
  int n_split_columns;  // distinct
  int n_bundles;        // the first so many have histograms, and the other columns are scanned
  int n_scanning;       // threads
};

// Fixed-point sums.
struct Cell {
  i64 g, h;
};

constexpr int kEveryLevel = 2147483647;  // the most_branches of a bundle that is never scanned

// kGroup columns with about as many bins, side by side in a histogram. It has a line of cells for the
// missing values if any are stored, and then one for each other bin but the usual one.
struct Bundle {
  int first_line, n_lines, has_missing;
  int most_branches;  // in a level with more, a scan costs less
};

// The columns that may get histograms, with their entries by row.
struct Bundles {
  const Bundle* at;       // by falling most_branches, and then one without lines
  const int* columns;     // [bundle][kGroup], ascending, then -1
  const u8* usual;        // beside columns
  const int* of_column;   // [column] `count` if it is always scanned; -1 if it has no entries
  const int* from_line;   // [line + 1] the first bundle that starts there or later
  const i64* row_starts;  // [row + 1]
  const u32* cells;       // line * kGroup + place in the bundle; a row's are in order of bundle
  int count, n_unbundled;
};

// What one thread of a scan knows about one node, and about its entries in the column at hand.
// g and h lie apart, as each add waits for the last, and a CPU's wait for a vector is longer.
struct Trail {
  i64 g;
  int head, tail;  // the first and the last entry; tail is -1 if there is none
  i64 h;
  int earlier;  // the node that the column reached before this one, or -1
  Candidate best;
};

struct Trails {
  Trail* at;      // [thread][node of the level]
  int* links;     // beside the entries: the place in the column of the same node's next one, or -1
  int* branches;  // [node of the level], or -1
  int count;      // of `at`
};
