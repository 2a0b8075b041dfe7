// Shares out a level's lists among blocks.
//
// The lists lie end to end, branch by branch, and each block takes an equal stretch: many short lists, or part of a
// long one. A block is one warp, so a short list idles few threads. No block waits for another: a launch beforehand
// sums each block's tail, the part of a list that it leaves unfinished.
#pragma once

constexpr int kListCost = 32;  // starting on a list costs about as much as this many entries

// Threads past the end read the last entry. A lone thread is never past it.
__device__ inline i64 within(i64 at, i64 end) { return kWarp == 1 ? at : lesser(at, end - 1); }

// Lists move from one side to the other as they are divided. An entry's index is a place of its branch.
__device__ inline Entry* lists_of(const Grower& s, const SortedSearch& t, int side, int slot) {
  return t.lists + ((i64)side * t.n_slots + slot) * s.n_trees * s.bins.stride;
}

// A list whose keys are all equal offers no split, here or further down. So only its two ends are kept.
__device__ inline bool is_flat(const Entry* list, int size) { return list[0].key == list[size - 1].key; }
__device__ inline void flatten(Entry* list, int size) {
  if (size && threadIdx.x == 0) list[0].key = list[size - 1].key = 0;
}

__device__ inline int column_in(const SortedSearch& t, int tree, int slot) {
  return t.columns[(i64)tree * t.n_slots + slot];
}

// The lists of `n_items` branches or parents, whose running cost is `starts`.
struct Lists {
  const i64* starts;
  int n_items, n_slots;

  __device__ i64 block_cost(int n_blocks) const { return divide_up<i64>(starts[n_items] * n_slots, n_blocks); }
  __device__ int size(int item) const { return starts[item + 1] - starts[item] - kListCost; }

  // visit(item, slot, begin, end) for this block's entries of each list. The range may be empty.
  template <class Visit> __device__ void for_each(Visit visit) const {
    for_each_span(starts, n_slots, 0, (i64)n_items * n_slots, [&](int item, int slot, int begin, int end) {
      visit(item, slot, begin, greater(begin, lesser(end, size(item))));
    });
  }

  // The sum, in order, of the tails of the blocks that have the first `begin` entries of this block's list.
  template <class T> __device__ T sum_before(int begin, const T* tails) const {
    T sum = {};
    if (begin == 0) return sum;
    const int last = blockIdx.x;
    for (int base = last - divide_up<i64>(begin, block_cost(gridDim.x)); base < last; base += blockDim.x) {
      const int block = base + threadIdx.x;
      sum = sum + block_sum(block < last ? tails[block] : T{});
    }
    return sum;
  }
};

__device__ inline Lists branch_lists(const Grower& s, const SortedSearch& t) {
  return {t.branch_starts, s.counters->n_branches, t.n_slots};
}

// A root's parent is the whole table.
__device__ inline Lists parent_lists(const Grower& s, const SortedSearch& t, int level) {
  return {t.parent_starts, level ? s.counters->n_branches / 2 : s.n_trees, t.n_slots};
}
