// Trees while they grow.
#pragma once

constexpr int kSmallNode = 32;   // a node with no more rows is searched without a histogram
constexpr int kExponents = 256;  // values of a float32's exponent field
constexpr int kHistogramBytes = 65536;  // dynamic shared memory of build_histograms

enum Missing { kMissingRight, kMissingLeft, kMissingUnseen };

// Sums of fixed-point g and h. They stay below 2^51, so float64 holds and adds them exactly.
struct Sums {
  double g, h;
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
  int first_round;     // of the model, when the host last collected trees
  int round, n_nodes;  // since then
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
