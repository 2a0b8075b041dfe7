// Finds each branch's best split among its lists. Launch the first three kernels with the same blocks.

// Sums each block's tail, for the two kernels below.
KERNEL(sum_list_tails, 32, Grower s, SortedSearch t, int side) {
  SHARED(GapTile, tile);
  const Lists lists = branch_lists(s, t);
  lists.for_each([&](int index, int slot, int begin, int end) {
    if (end >= lists.size(index)) return;
    const List list(s, t, s.branches[index], side, slot);
    if (!list.may_split(s.branches[index])) return;
    const Passed tail = list.walk(tile, begin, end, {}, [](int, int) {}, [](int, int, int, const Passed&) {});
    if (threadIdx.x == 0) t.tails[blockIdx.x] = tail;
  });
}

// The threshold for the gap before entry `at`.
__device__ inline double midpoint(const Grower& s, const List& list, int level, int at) {
  const double* values = s.bins.values + list.column * s.bins.stride;
  const auto value = [&](int i) { return finite_value(values[rows_of(s, level)[list.entries[i].place]]); };
  return midway(value(at - 1), value(at), !s.columns[list.column].is_crowded);
}

__device__ inline double* cuts_of(const SortedSearch& t, int tree, int slot) {
  return t.cuts + ((i64)tree * t.n_slots + slot) * t.n_buckets;
}

// For approx: copies the roots' lists from side 1 to side 0, with 1 + its bucket as each value's key. That closes
// all gaps but those between buckets, for the whole tree.
KERNEL(merge_into_buckets, 32, Grower s, SortedSearch t) {
  SHARED(GapTile, tile);
  SHARED(int[kGapTile], gap_of);     // each entry
  SHARED(int[kGapTile + 1], key_of);  // each gap
  const Lists lists = branch_lists(s, t);
  lists.for_each([&](int index, int slot, int begin, int end) {
    const Branch& root = s.branches[index];
    const List list(s, t, root, 1, slot);
    Entry* to = lists_of(s, t, 0, slot) + root.begin;
    if (begin == end) return;
    if (!list.may_split(root)) return flatten(to, begin ? 0 : size_of(root));
    const bool has_few = has_few_values(t, root, list.column);
    const auto note = [&](int i, int gap) { gap_of[i] = gap; };
    const auto merge = [&](int first, int stop, int n_gaps, const Passed& passed) {
      const Buckets buckets(t.n_buckets, root, passed);
      const double last_bucket = t.n_buckets - 1;
      for (int gap = threadIdx.x; gap <= n_gaps; gap += blockDim.x) {
        const int count = passed.gaps - n_gaps + gap;
        const int bucket = clamp(buckets.of(to_real(tile.h[gap])) - kRounder, 0.0, last_bucket);
        key_of[gap] = has_few | (count == 0) ? count : 1 + bucket;
      }
      __syncthreads();
      for (int gap = 1 + threadIdx.x; gap <= n_gaps; gap += blockDim.x)
        if (key_of[gap] != key_of[gap - 1] && key_of[gap - 1])
          cuts_of(t, root.tree, slot)[key_of[gap - 1] - 1] = midpoint(s, list, 0, tile.at[gap]);
      for (i64 i = first + threadIdx.x; i < stop; i += blockDim.x)
        to[i] = {list.entries[i].place, key_of[gap_of[i - first]]};
    };
    list.walk(tile, begin, end, lists.sum_before(begin, t.tails), note, merge);
  });
}

// Scores this thread's share of a tile's gaps. A lane is a gap, and a candidate's bin is the entry after it.
struct GapSearch {
  const GapTile& tile;
  int n_gaps;
  double direction;
  LaneSearch search;

  __device__ auto exists(int gap) const { return lanes_of([](int i) { return i; }) <= n_gaps - gap; }

  // The sums before kLanes gaps. Past the last gap, none were set.
  __device__ Real before(const i64* sums, int gap) const { return to_real(exists(gap) ? load(sums + gap) : Whole{}); }

  // Offers those of kLanes gaps for which `chosen` holds. The others get an h that no rule accepts.
  template <class Mask> __device__ void offer(int gap, Mask chosen) {
    const Real offered = chosen & exists(gap) ? before(tile.h, gap) : splat(-1);
    search.offer<true>(load(tile.at + gap), before(tile.g, gap), offered, splat(direction));
  }

  __device__ void offer_all() {
    for (int gap = 1 + threadIdx.x * kLanes; gap <= n_gaps; gap += blockDim.x * kLanes) offer(gap, Real{} == 0);
  }

  // Only those where the bucket changes. Marking them first spares a branch that can't be predicted.
  __device__ void offer_between(const Buckets& buckets) {
    const int first = 1 + threadIdx.x * kLanes, step = blockDim.x * kLanes;
    u64 marks = 0, mark = 1ULL << 63;
    for (int gap = first; gap <= n_gaps; gap += step, mark >>= 1) {
      const auto bucket = [&](int i) { return bits_of(buckets.of((double)tile.h[i])); };
      marks |= mark & -(u64)(bucket(gap - 1) != bucket(lesser(gap + kLanes - 1, n_gaps)));
    }
    while (marks) {
      const int next = __clzll(marks), gap = first + next * step;
      const auto bucket = [&](int i) { return buckets.of(before(tile.h, i)); };
      offer(gap, bucket(gap - 1) != bucket(gap));
      marks ^= 1ULL << 63 >> next;
    }
  }
};

// found[branch + block] = the best split in the block's part of the branch's lists, with a slot for its column.
KERNEL(search_lists, 32, Grower s, SortedSearch t, int side) {
  SHARED(GapTile, tile);
  const Lists lists = branch_lists(s, t);
  Candidate best = no_candidate();
  int current = -1;
  const auto hand_in = [&] {
    if (current < 0) return;
    best = block_best(best);
    if (threadIdx.x == 0) t.found[current + blockIdx.x] = best;
    best = no_candidate();
  };
  lists.for_each([&](int index, int slot, int begin, int end) {
    if (index != current) hand_in(), current = index;
    const Branch& branch = s.branches[index];
    const List list(s, t, branch, side, slot);
    if (begin == end || !list.may_split(branch) || !allows(s, branch, list.column)) return;
    const Judge judge(s, branch);
    const Merit merit(s, branch, [&](int) { return list.column; });
    const double direction = s.columns[list.column].direction;
    const bool has_buckets = s.method == kLocal && !has_few_values(t, branch, list.column);
    const auto search = [&](int, int, int n_gaps, const Passed& passed) {
      if (n_gaps == 0) return;
      const Real g_missing = splat(passed.g_missing), h_missing = splat(passed.h_missing);
      GapSearch gaps = {tile, n_gaps, direction, {judge, merit, splat(1), g_missing, h_missing}};
      if (has_buckets) gaps.offer_between(Buckets(t.n_buckets, branch, passed));
      else gaps.offer_all();
      best = better(best, gaps.search.best([&](int) { return slot; }));
    };
    list.walk(tile, begin, end, lists.sum_before(begin, t.tails), [](int, int) {}, search);
  });
  hand_in();
}

// Leaves each branch's best candidate for choose_splits, with its column and threshold. search_lists had `n_blocks`.
KERNEL(finish_lists, 32, Grower s, SortedSearch t, int level, int n_blocks) {
  const Lists lists = branch_lists(s, t);
  const i64 block_cost = lists.block_cost(n_blocks);
  const Share share(0, lists.n_items);
  for (int index = share.begin; index < share.end; ++index) {
    const int first = lists.starts[index] * t.n_slots / block_cost;
    const int last = (lists.starts[index + 1] * t.n_slots - 1) / block_cost;
    Candidate best = no_candidate();
    for (int block = first + threadIdx.x; block <= last; block += blockDim.x)
      best = better(best, t.found[index + block]);
    best = block_best(best);
    if (threadIdx.x) continue;
    if (best.score > -infinity()) {
      const int slot = best.column, tree = s.branches[index].tree;
      const List list(s, t, s.branches[index], level % 2, slot);
      if (best.bin == 0) best.threshold = -infinity();
      else if (s.method == kApprox) best.threshold = cuts_of(t, tree, slot)[list.entries[best.bin - 1].key - 1];
      else best.threshold = midpoint(s, list, level, best.bin);
      best.column = list.column, best.test = kByValue;
    }
    s.sorted_candidates[index] = best;
  }
}
