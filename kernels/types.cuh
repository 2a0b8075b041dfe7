// The vocabulary of the kernels. Python reads these constants, enums and structs from this file
// (gpuboost/backend/abi.py), so keep to its plain forms: no methods, arrays or defaults, and no
// struct with alignas inside another.
#pragma once

typedef unsigned char u8;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr int kBins = 256;       // bins of a column; bin 0 holds the missing values
constexpr int kGroup = 32;       // columns that share a 32-byte row and a histogram piece
constexpr int kRowBlock = 64;    // per-row arrays are padded to a multiple of this
constexpr int kSmallNode = 32;   // a node with no more rows is searched without a histogram
constexpr int kExponents = 256;  // values of a float32's exponent field
constexpr int kTallyRange = 900;  // a tally's largest term counts as at least 2^-900; past 2^900, as infinite
constexpr int kHistogramBytes = 65536;  // dynamic shared memory of build_histograms

enum Loss { kSquaredError, kLogistic, kSoftmax };
enum Link { kIdentity, kSigmoid, kProbabilities, kLikeliestClass };
enum Term {
  kWeight, kLabel, kIsClass,
  kSquaredResidual, kAbsoluteResidual, kLogLoss, kWrongSide, kClassLogLoss, kWrongClass
};
enum Missing { kMissingRight, kMissingLeft, kMissingUnseen };

// ---- Data ----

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
  i64 stride;     // n_rows, padded
  int n_rows, n_columns, n_groups;
};

// The keys of the values that a column must check while binning: low <= key < high.
struct Watch {
  u64 low, high;
};

// What a model is scored against. Padding rows have weight 0.
struct Targets {
  const double* labels;
  const float* weights;
  double* margins;  // [output][stride]
  i64 stride;
  int n_outputs;
};

// A row's g and h: first the bits of two float32, then, once quantised, fixed point.
struct alignas(8) Pair {
  int g, h;
};

// Sums of fixed-point g and h. They stay below 2^51, so float64 holds and adds them exactly.
struct Sums {
  double g, h;
};

// An exact sum of float64 terms, in units that follow from the largest term (metrics.cu).
struct Tally {
  u64 largest;
  i64 high, low;
};

// ---- Trees ----

// A node for walking binned rows: go right if u8(bin - shift) > limit. A leaf leads to itself.
struct alignas(16) Route {
  i64 column;
  int left;  // the right child is left + 1
  u8 shift, limit;
};

// Where a walk down a tree starts, and how many steps reach its deepest leaf.
struct Root {
  int node, depth;
};

// What the host keeps of a node, besides its value. A leaf has column -1.
struct Node {
  double gain, cover;
  int round, output, left, column, bin, missing_left;
};

// Regularisation, in the fixed-point units of one tree.
struct Rule {
  double reg_lambda, reg_alpha, min_h, min_gain;
};

// One tree of a round. The host sets the first two lines; the kernels renew the rest.
struct Tree {
  double eta, reg_lambda, reg_alpha, gamma, min_child_weight;
  int output, max_depth;
  double g_scale, h_scale;  // fixed point = real * scale
  Rule rule;
  i64 g, h;  // of all its rows
};

// ---- Growth ----

// The best split found so far: bins 1..bin of the column go left.
struct Candidate {
  double score;
  Sums left;
  int column, bin, missing;
};

// A node of the level being searched. It owns rows[begin, end).
struct Branch {
  Sums sums;
  int tree, node, begin, end;
  int slot;                           // of its histogram in the pool
  int first_candidate, n_candidates;  // where the search leaves its results
};

// A histogram to build from rows. The sibling, unless -1, gets its own by subtraction.
struct Job {
  int branch, sibling;
};

// A split whose rows must be partitioned, because its children may split again.
struct Fork {
  Sums left, right;
  int tree, node, slot, begin, end;
  int n_left, n_right;  // rows placed so far
};

// The counts that the host would have to wait for, kept on the device instead.
struct Counters {
  int round, n_nodes;  // since the host last collected trees
  int overflowed;      // some g or h was not finite
  int n_branches, n_jobs, n_small, n_forks;
  int next_slot;  // slots below it are in use
};

// Everything that growing a batch of trees touches. No member changes between rounds.
struct Grower {
  Bins bins;
  const int* group_bins;  // [group] the most bins of any of its columns
  const u8* median_bins;  // [column]
  Pair* gh;               // [output][stride]
  Tree* trees;
  Root* roots;  // beside trees
  int* rows;  // [level % 2][tree][stride], grouped by branch
  Branch* branches;
  Job* jobs;
  int* small;  // the branches searched without a histogram
  Fork* forks;
  i64* starts;  // running cost of the jobs, or of the forks
  Candidate* candidates;
  i64* pool;  // [piece][piece_bins][g, h][kGroup]; a piece is one group of one slot
  Node* nodes;
  Route* routes;   // beside nodes
  double* values;  // likewise: what each adds to the margin as a leaf
  Counters* counters;
  int n_trees, pool_pieces, piece_bins;
};
