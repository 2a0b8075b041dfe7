// Trees while they grow.
#pragma once

constexpr int kSmallNode = 32;          // a node with no more rows is searched without a histogram
constexpr int kExponents = 256;         // values of a float32's exponent field
constexpr int kSizeClasses = 2048;      // and of that field with three bits of the fraction
constexpr int kRunBins = 2288;          // of nine columns, which is enough for max_bin=2048
constexpr int kHistogramBytes = 65536;  // dynamic shared memory of build_histograms

enum Method { kHist, kExact, kApprox, kLocal };
enum Missing { kMissingRight, kMissingLeft, kMissingUnseen };
enum Bar { kUnbarred, kUndrawn, kUnpartnered, kTooLight, kWrongWay, kTooMany };
enum Test { kByBin, kBySet, kByValue };

// Sums of fixed-point g and h. They stay below 2^51, so float64 holds and adds them exactly.
struct Sums {
  double g, h;
};

// What the host keeps of a node, besides its value. A leaf has column -1.
struct Node {
  double gain, cover;
  int round, tree;  // within the round; -1 once max_leaves has cut the node off
  int parent, left, column;
  u8 bin, missing_left;
};

// Regularisation, in the fixed-point units of one tree.
struct Rule {
  double reg_lambda, reg_alpha, min_h, min_gain;
};

// The weights that a node and all below it may take, in the same units.
struct Bounds {
  double low, high;
};

// The rows that a partition has placed so far.
struct Placed {
  int left, right;
};

// Of a list of rows.
struct Range {
  int begin, end;
};

// One tree of a round. The host sets the first two lines; the kernels renew the rest.
struct Tree {
  double eta, reg_lambda, reg_alpha, gamma, min_child_weight, max_delta_step, reg_rows, noise_penalty;
  int index, place, output, max_depth;  // the index is within its own model's round, and the place among all models'
  double sure_size;         // gradient-based sampling takes every row of at least this size
  double g_scale, h_scale;  // fixed point = real * scale
  Rule rule;
  Bounds bounds;
  double noise;   // see merit.cuh
  i64 g, h;       // of all its rows
  i64 squares;    // their sum of g^2 / 2^32
  Placed listed;  // left: its rows. Right: those with g = h = 0, which it leaves out
  int n_rows;     // that have an h, on all workers
};

struct Column {
  double median, trust;
  int feature, n_bins;
  int direction;  // 1 or -1 if monotone
  u8 median_bin, is_categorical;
  u8 has_histogram;  // or else its sorted values are searched
  u8 has_values;     // so its splits are by value
  u8 is_crowded;     // so even round midpoints move to boundaries
};

// The columns that get histograms: one list for all trees, or one for each. A feature with several
// columns is listed by the first of each run of them, and a run's bins are numbered as one.
struct Listed {
  const int* run_bins;  // [column] of the run that starts there, or 0
  int* columns;         // [list][n_groups * kGroup], ascending, then -1
  int* group_bins;      // [list][n_groups] the most bins of any run in a group
  u8* by_row;           // [list][n_groups][stride][kGroup], of two bytes each if is_wide
  int n_columns, n_groups, is_per_tree, is_wide;
};

// What a tree may choose from.
struct Limits {
  u64 seed;
  double jitter;
  const u64* partners;  // [feature][partner_words]: a bit for each interaction constraint that has it
  int partner_words;
  int n_features, per_tree, per_level, per_node;
  int is_restricted;  // by any of the above
  int is_bounded;     // by max_delta_step or a monotone feature
  int by_merit;       // so that is what candidates have for a score
  int max_cat_to_onehot, max_cat_threshold;
  int max_splits, by_gain;  // lossguide keeps the splits with the highest gain
};

// The best split found so far. By bin, bins 1..bin of the column go left, and by value, those below
// the threshold. By set, `bin` is the set's place in candidate_sets.
struct Candidate {
  double score;
  Sums left;
  double threshold;
  int column, bin, missing, test;
};

// A split that the host asks about. It sets `left` and `parts_missing`.
struct Offer {
  Sums left;
  double score, gain;
  int parts_missing;  // from all the values
  int bar;
};

// A node of the level being searched. It owns rows[begin, end).
struct Branch {
  Sums sums;
  Bounds bounds;
  u64 key;  // of its random draws
  int tree, node, level, begin, end;
  int slot;                           // of its histogram in the pool
  int first_candidate, n_candidates;  // where the search leaves its results
};

// A histogram to build from rows. The sibling, unless -1, gets its own by subtraction.
struct Job {
  int branch, sibling;
};

// A split whose rows must be partitioned, because its children may split again.
// Fork i becomes branches 2i and 2i + 1 of the next level.
struct Fork {
  Sums left, right;
  Bounds left_bounds, right_bounds;
  u64 key;
  int tree, node, branch, slot, begin, end;
  Placed placed;
};

// The counts that the host would have to wait for, kept on the device instead.
struct Counters {
  int first_round;     // of the model, when the host last collected trees
  int round, n_nodes;  // since then
  int overflowed;      // some g or h was not finite
  int n_branches, n_jobs, n_small, n_forks;
  int next_slot;  // slots below it are in use
};

// Everything that growing a batch of trees touches. No member changes between rounds.
struct Grower {
  Bins bins;
  const Column* columns;
  const double* bin_values;  // [column][kBins], NaN for an empty bin; null for tree_method="hist"
  Listed listed;
  Limits limits;
  Pair* gh;       // [tree][gh_stride]
  i64 gh_stride;  // bins.stride, unless the bins are one page's
  Tree* trees;
  Root* roots;  // beside trees
  int* rows;    // [level % 2][tree][stride], grouped by branch; null if each page has its own
  Branch* branches;
  Job* jobs;
  int* small;  // the branches searched without a histogram
  Fork* forks;
  i64* starts;  // running cost of the jobs, or of the forks
  Candidate* candidates;        // two for each piece of the pool, n_groups more, and one for each branch
  u32* candidate_sets;          // beside candidates; null if no column is categorical
  Candidate* sorted_candidates;  // beside branches; null if no column is sorted
  int* queues;                  // [tree][3 * max_splits + 2]; null without max_leaves
  i64* pool;                    // [piece][piece_bins][g, h][kGroup]; a piece is one group of one slot
  Node* nodes;
  Forest forest;  // beside nodes; node i's detail is i + 1
  Counters* counters;
  const int* row_numbers;  // [stride] among the rows of all workers; null if there is only one
  int n_all_rows;          // of all workers
  int is_partial;          // the rows at hand are only some of the tree's, so their counts decide nothing
  int method, n_trees, pool_pieces, piece_bins;
};
