// Keeps each branch's lists in order, by dividing its parent's without reordering them.
//
// An entry names its row by its place, not its number. So all that a list reads at random, `moved` and `gh`, lies
// within its own branch's range, which shrinks into cache as the tree deepens.

constexpr int kLeftOut = 0x7fffffff;  // the place of a row that its tree doesn't have

// Lists the numeric columns that each tree has drawn, and puts each row in the place of its own number.
KERNEL(start_lists, 256, Grower s, SortedSearch t) {
  const auto is_sorted = [&](int column) { return !s.columns[column].has_histogram; };
  for (int tree = blockIdx.x; tree < s.n_trees; tree += gridDim.x)
    list_drawn(s, tree, is_sorted, t.columns + (i64)tree * t.n_slots, t.n_slots);
  for_each_slice(1, s.n_trees * s.bins.stride, [&](int, int begin, int end) {
    for (int i = begin + threadIdx.x; i < end; i += blockDim.x) t.places[i] = i, t.moved[i] = kLeftOut;
  });
}

template <class SizeOf> __device__ inline void add_up_costs(int n_items, SizeOf size, i64* starts) {
  i64 done = 0;
  for (int base = 0; base < n_items; base += blockDim.x) {
    const int item = base + threadIdx.x;
    const auto scan = block_prefix_sum<i64>(item < n_items ? size(item) + kListCost : 0);
    if (item < n_items) starts[item + 1] = done + scan.through;
    done += scan.total;
  }
}

// One block. A branch that can't split counts as empty.
KERNEL(plan_lists, 256, Grower s, SortedSearch t, int level) {
  const auto parent_size = [&](int i) {
    return level ? s.branches[2 * i + 1].end - s.branches[2 * i].begin : s.bins.n_rows;
  };
  const auto branch_size = [&](int i) {
    const Branch& branch = s.branches[i];
    return size_of(branch) > 1 && can_split(branch.sums, s.trees[branch.tree].rule) ? size_of(branch) : 0;
  };
  add_up_costs(parent_lists(s, t, level).n_items, parent_size, t.parent_starts);
  add_up_costs(branch_lists(s, t).n_items, branch_size, t.branch_starts);
}

__device__ inline const Branch& left_child(const Grower& s, int level, int parent) {
  return s.branches[level ? 2 * parent : parent];
}

// Notes where partition_rows, or quantise for a root, has put each row.
KERNEL(follow_rows, 256, Grower s, SortedSearch t, int level) {
  Lists parents = parent_lists(s, t, level);
  parents.n_slots = 1;
  parents.for_each([&](int parent, int, int begin, int end) {
    const Branch& left = left_child(s, level, parent);
    const int first = left.begin, first_row = left.tree * s.bins.stride;
    const int* rows = rows_of(s, level);
    if (level == 0) end = lesser(end, size_of(left));
    for (int place = first + begin + threadIdx.x; place < first + end; place += blockDim.x) {
      const int row = first_row + rows[place];
      t.moved[t.places[row]] = place, t.places[row] = place, t.gh[place] = s.gh[row];
    }
  });
}

// Deals `count` entries, each with its new place: those below `middle` to to[left...], and the rest to to[right...].
// Returns where the next left one would go. Unless kWrites, it only counts.
template <bool kWrites>
__device__ inline int deal_entries(const Entry* from, i64 count, const int* moved, int middle, Entry* to, i64 left,
                                   i64 right) {
  const i64 both = left + right;  // the two cursors add up to this, plus the entries dealt
  UNROLL for (i64 base = 0; base < count; base += blockDim.x * kInFlight) {
    const i64 first = base + threadIdx.x * kInFlight;
    int places[kInFlight], keys[kInFlight], mine = 0;
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      const Entry entry = from[within(first + k, count)];
      places[k] = moved[entry.place], keys[k] = entry.key;
      mine += (first + k < count) & (places[k] < middle);
    }
    const auto scan = block_prefix_sum(mine);
    i64 left_at = left + (scan.through - mine);
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      const i64 is_left = places[k] < middle, right_at = both + first + k - left_at;
      const i64 at = right_at ^ ((left_at ^ right_at) & -is_left);  // a branch would be a coin toss
      if (kWrites && first + k < count) to[at] = {places[k], keys[k]};
      left_at += is_left;
    }
    left += scan.total;
  }
  return left;
}

// Deals each parent's lists to its children, on `side`. A root is a left child, and the rows that its tree left out
// go right. Launch it twice with the same blocks, first with `tails_only`.
KERNEL(divide_lists, 32, Grower s, SortedSearch t, int level, int side, int tails_only) {
  const Lists parents = parent_lists(s, t, level);
  parents.for_each([&](int parent, int slot, int begin, int end) {
    if (begin == end || (tails_only && end == parents.size(parent))) return;
    const Branch& left = left_child(s, level, parent);
    const int first = left.begin, middle = left.end, column = column_in(t, left.tree, slot);
    if (column < 0) return;
    const Entry* from = level ? lists_of(s, t, !side, slot) + first : t.order + column * s.bins.stride;
    const int* moved = level ? t.moved : t.moved + first;
    Entry* to = lists_of(s, t, side, slot);
    if (const int size = parents.size(parent); is_flat(from, size)) {
      if (begin == 0) flatten(to + first, middle - first), flatten(to + middle, first + size - middle);
    } else if (tails_only) {
      const int lefts = deal_entries<false>(from + begin, end - begin, moved, middle, nullptr, 0, 0);
      if (threadIdx.x == 0) t.tail_lefts[blockIdx.x] = lefts;
    } else {
      const int lefts = parents.sum_before(begin, t.tail_lefts), rights = begin - lefts;
      deal_entries<true>(from + begin, end - begin, moved, middle, to, first + lefts, middle + rights);
    }
  });
}
