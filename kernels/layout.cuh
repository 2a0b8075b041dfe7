// Where things are in the buffers of types.cuh.
#pragma once

__device__ inline u8* group_rows(const Bins& bins, int group) {
  return bins.by_row + group * bins.stride * kGroup;
}

__device__ inline int group_columns(const Bins& bins, int group) {
  return lesser(kGroup, bins.n_columns - group * kGroup);
}

// Subtracting 1 turns the missing bin, 0, into the highest.
__device__ inline Route route_of(int column, int bin, bool missing_left, int left) {
  return {column, left, (u8)!missing_left, (u8)(bin - !missing_left)};
}
__device__ inline bool goes_right(const Route& route, u8 bin) { return (u8)(bin - route.shift) > route.limit; }

__device__ inline int size_of(const Branch& branch) { return branch.end - branch.begin; }

__device__ inline Pair* pairs_of(const Grower& s, int tree) { return s.gh + s.trees[tree].output * s.bins.stride; }

__device__ inline int* rows_of(const Grower& s, int level) { return s.rows + level % 2 * s.n_trees * s.bins.stride; }

// A level with more pieces than the pool holds goes through it in passes.
__device__ inline i64* piece_of(const Grower& s, int slot, int group, int pass) {
  const i64 piece = (i64)slot * s.bins.n_groups + group - (i64)pass * s.pool_pieces;
  return s.pool + piece * s.piece_bins * 2 * kGroup;
}

// The (job, group) tasks of one pass.
struct Pass {
  i64 first, last;
  __device__ Pass(const Grower& s, int pass)
      : first((i64)pass * s.pool_pieces),
        last(greater(first, lesser(first + s.pool_pieces, (i64)s.counters->n_jobs * s.bins.n_groups))) {}
};
