// Finds the best set of a categorical column's levels to send left. It is one of the prefixes of the
// levels in order of weight (Fisher, 1958), or with few levels, a single one.
#pragma once

// The levels that a branch has rows of, in shared memory.
struct Levels {
  i64 keys[kBins];            // they order as the weights do, and have the bin in the low byte
  double g[kBins], h[kBins];  // by rank
  int ranks[kBins];           // by bin; -1 if it has no rows

  // Returns how many there are. A rank is a count of lower keys: for so few, that beats a sort.
  template <class SumsOf> __device__ int fill(int n_bins, const Rule& rule, SumsOf sums_of) {
    int count = 0;
    for (int base = 1; base < n_bins; base += blockDim.x) {
      const int bin = base + threadIdx.x;
      const Sums own = bin < n_bins ? sums_of(bin) : Sums{};
      const bool present = own.g != 0 || own.h != 0;
      const auto scan = block_prefix_sum<int>(present);
      if (present) {
        const i64 order = order_key(node_weight(own, rule, {-infinity(), infinity()})) >> 9;
        keys[count + scan.through - 1] = order << 8 | bin;
      } else if (bin < n_bins) {
        ranks[bin] = -1;
      }
      count += scan.total;
    }
    __syncthreads();
    for (int first = threadIdx.x * kLanes; first < count; first += blockDim.x * kLanes) {
      const Whole own = load(keys + first);
      Whole lower{};
      for (int i = 0; i < count; ++i) lower = keys[i] < own ? lower + 1 : lower;
      for (int i = 0; i < lesser(kLanes, count - first); ++i) {
        const int bin = keys[first + i] & 255, rank = ranks[bin] = lane(lower, i);
        const Sums sums = sums_of(bin);
        g[rank] = sums.g, h[rank] = sums.h;
      }
    }
    __syncthreads();
    return count;
  }

  // Turns each level's sums into those of the prefix that it ends.
  __device__ void accumulate(int count) {
    const auto add = [](Sums a, Sums b) { return Sums{a.g + b.g, a.h + b.h}; };
    Sums before = {};
    for (int base = 0; base < count; base += blockDim.x) {
      const int rank = base + threadIdx.x;
      const auto scan = block_scan(rank < count ? Sums{g[rank], h[rank]} : Sums{}, add);
      if (rank < count) g[rank] = before.g + scan.through.g, h[rank] = before.h + scan.through.h;
      before = add(before, scan.total);
    }
    __syncthreads();
  }
};

// The best of the levels' sums to send left, with its rank as `column`. A lane is a rank.
__device__ inline Candidate best_prefix(const Levels& levels, int count, bool single, int most, const Judge& judge,
                                        const Merit& merit, Sums missing) {
  Candidate best = no_candidate();
  const Real steps = lanes_of([](int i) { return i; });
  for (int first = threadIdx.x * kLanes; first < count; first += blockDim.x * kLanes) {
    const Real size = steps + (first + 1.0), rest = (double)count - size;
    const auto allowed = (rest >= 0) & (lesser(size, rest) <= (single ? 1.0 * kBins : most));
    const Real g = allowed ? load(levels.g + first) : Real{}, h = allowed ? load(levels.h + first) : Real{};
    LaneSearch search(judge, merit, allowed ? splat(1) : Real{}, splat(missing.g), splat(missing.h));
    search.offer<true>(Whole{}, g + missing.g, h + missing.h, Real{});
    if (any_lane(search.score > best.score)) best = better(best, search.best([&](int i) { return first + i; }));
  }
  return block_best(best);
}

// Returns the better of `best` and the column's best set, which it then stores at `place`.
// Levels without rows in the branch go with the many, and so do missing values if it has none.
template <class SumsOf>
__device__ inline Candidate search_levels(const Grower& s, const Branch& branch, int column, SumsOf sums_of,
                                          const Candidate& best, int place) {
  SHARED(Levels, levels);
  const Judge judge(s, branch);
  const int n_bins = s.columns[column].n_bins, count = levels.fill(n_bins, judge.rule, sums_of);
  const bool single = n_bins - 1 < s.limits.max_cat_to_onehot;
  if (!single) levels.accumulate(count);
  const Merit merit(s, branch, [&](int) { return column; }, single ? 0 : count);
  Candidate found = best_prefix(levels, count, single, s.limits.max_cat_threshold, judge, merit, sums_of(0));
  const int last = found.column;
  found.column = column, found.bin = place, found.test = kBySet;
  if (found.score == -infinity() || better(best, found).column != column) return best;

  const bool others_right = single || 2 * found.left.h < judge.parent.h;
  if (found.missing == kMissingUnseen) found.missing = others_right ? kMissingRight : kMissingLeft;
  for (int word = threadIdx.x; word < kSetWords; word += blockDim.x) {
    u32 bits = others_right ? ~0u : 0;
    for (int bin = 32 * word; bin < lesser(32 * word + 32, n_bins); ++bin) {
      const int rank = bin ? levels.ranks[bin] : -1;
      const bool right = !bin ? found.missing == kMissingRight : single ? rank != last : rank > last;
      if (!bin || rank >= 0) bits ^= (u32)(right != others_right) << bin % 32;
    }
    s.candidate_sets[(i64)place * kSetWords + word] = bits;
  }
  __syncthreads();
  return found;
}

// Improves on `best` with a group's categorical columns. sums_of(i, bin) is for its i-th column.
template <class SumsOf>
__device__ inline Candidate search_categories(const Grower& s, const Branch& branch, const Group& group,
                                              SumsOf sums_of, Candidate best, int place) {
  for (int i = 0; i < group.n_columns; ++i) {
    const int column = group.columns[i];
    if (column >= 0 && s.columns[column].is_categorical && allows(s, branch, column))
      best = search_levels(s, branch, column, [&](int bin) { return sums_of(i, bin); }, best, place);
  }
  return best;
}
