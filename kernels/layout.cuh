// Where things are in the buffers of a Grower.
#pragma once

constexpr int kColumnCuts = kBins - 2;  // thresholds of each column in a run but the last

// One group of a tree's listed columns.
struct Group {
  const int* columns;
  u8* rows;  // [stride][kGroup]
  int n_columns, n_bins;

  __device__ Group(const Listed& listed, i64 stride, int tree, int group) {
    const i64 at = listed.is_per_tree * tree * listed.n_groups + group;
    columns = listed.columns + at * kGroup, rows = listed.by_row + (at * stride * kGroup << listed.is_wide);
    n_columns = lesser(kGroup, listed.n_columns - group * kGroup), n_bins = listed.group_bins[at];
  }
  __device__ Group(const Grower& s, int tree, int group) : Group(s.listed, s.bins.stride, tree, group) {}
};

__device__ inline int size_of(const Branch& branch) { return branch.end - branch.begin; }

__device__ inline Pair* pairs_of(const Grower& s, int tree) { return s.gh + tree * s.gh_stride; }

__device__ inline int* rows_of(const Grower& s, int level) { return s.rows + level % 2 * s.n_trees * s.bins.stride; }

// A level with more pieces than the pool holds goes through it in passes.
__device__ inline i64* piece_of(const Grower& s, int slot, int group, int pass) {
  const i64 piece = (i64)slot * s.listed.n_groups + group - (i64)pass * s.pool_pieces;
  return s.pool + piece * s.piece_bins * 2 * kGroup;
}

// The candidate of a branch that has just one.
__device__ inline int own_candidate(const Grower& s, int branch) {
  return 2 * s.pool_pieces + s.listed.n_groups + branch;
}

// The (job, group) tasks of one pass.
struct Pass {
  i64 first, last;
  __device__ Pass(const Grower& s, int pass)
      : first((i64)pass * s.pool_pieces),
        last(greater(first, lesser(first + s.pool_pieces, (i64)s.counters->n_jobs * s.listed.n_groups))) {}
};
