// Finds the best set of a categorical column's levels to send left. It is one of the prefixes of the
// levels in order of weight (Fisher, 1958), or with few levels, a single one.
#pragma once

// The levels that a branch has rows of, in shared memory.
struct Levels {
  i64 keys[kBins];  // in order of weight, with the bin in the low byte
  Sums sums[kBins];

  // Returns how many there are.
  template <class SumsOf> __device__ int fill(int n_bins, const Rule& rule, SumsOf sums_of) {
    int count = 0;
    for (int base = 1; base < n_bins; base += blockDim.x) {
      const int bin = base + threadIdx.x;
      const Sums own = bin < n_bins ? sums_of(bin) : Sums{};
      const bool present = own.g != 0 || own.h != 0;
      const auto scan = block_prefix_sum<int>(present);
      if (present) {
        const i64 order = order_key(node_weight(own, rule, {-infinity(), infinity()})) >> 9;
        keys[count + scan.through - 1] = order << 8 | bin, sums[count + scan.through - 1] = own;
      }
      count += scan.total;
    }
    for (int i = count + threadIdx.x; i < divide_up(count, kLanes) * kLanes; i += blockDim.x) keys[i] = -1;
    __syncthreads();
    return count;
  }
};

template <class T> __device__ inline auto in_prefix(T key, T last, bool single) {
  return (key <= last) & (key >= (single ? last : T{}));
}

// The best prefix, with the index of its last level as `column`. A lane is a prefix, and sums its
// own levels: for so few, that beats sorting them.
__device__ inline Candidate best_prefix(const Levels& levels, int count, bool single, int most, const Judge& judge,
                                        Sums missing) {
  Candidate best = no_candidate();
  for (int first = threadIdx.x * kLanes; first < count; first += blockDim.x * kLanes) {
    const Whole last = load(levels.keys + first);
    Real g = splat(missing.g), h = splat(missing.h), size{};
    for (int i = 0; i < count; ++i) {
      const auto left = in_prefix(Whole{} + levels.keys[i], last, single);
      g = left ? g + levels.sums[i].g : g, h = left ? h + levels.sums[i].h : h, size = left ? size + 1 : size;
    }
    const auto allowed = (size > 0) & (lesser(size, (double)count - size) <= (double)most);
    LaneSearch search(judge, allowed ? splat(1) : Real{}, splat(missing.g), splat(missing.h));
    search.offer<true>(Whole{}, g, h, Real{});
    best = better(best, search.best([&](int i) { return first + i; }));
  }
  return block_best(best);
}

// Returns the better of `best` and the column's best set, which it then stores at `place`.
// Levels without rows in the branch go with the many, and so do missing values if it has none.
template <class SumsOf>
__device__ inline Candidate search_levels(const Grower& s, const Judge& judge, int column, SumsOf sums_of,
                                          const Candidate& best, int place) {
  SHARED(Levels, levels);
  const int n_bins = s.columns[column].n_bins, count = levels.fill(n_bins, judge.rule, sums_of);
  const bool single = n_bins - 1 < s.limits.max_cat_to_onehot;
  Candidate found = best_prefix(levels, count, single, s.limits.max_cat_threshold, judge, sums_of(0));
  const int last = found.column;
  found.column = column, found.bin = place, found.test = kBySet;
  if (found.score == -infinity() || better(best, found).column != column) return best;

  const bool others_right = single || 2 * found.left.h < judge.parent.h;
  if (found.missing == kMissingUnseen) found.missing = others_right ? kMissingRight : kMissingLeft;
  for (int word = threadIdx.x; word < kSetWords; word += blockDim.x) {
    u32 bits = others_right ? ~0u : 0;
    const auto put = [&](int bin, bool right) {
      if (bin / 32 == word) bits = (bits & ~(1u << bin % 32)) | (u32)right << bin % 32;
    };
    put(0, found.missing == kMissingRight);
    for (int i = 0; i < count; ++i) put(levels.keys[i] & 255, !in_prefix(levels.keys[i], levels.keys[last], single));
    s.candidate_sets[(i64)place * kSetWords + word] = bits;
  }
  __syncthreads();
  return found;
}

// Improves on `best` with a group's categorical columns. sums_of(i, bin) is for its i-th column.
template <class SumsOf>
__device__ inline Candidate search_categories(const Grower& s, const Branch& branch, const Group& group,
                                              SumsOf sums_of, Candidate best, int place) {
  const Judge judge(s, branch);
  for (int i = 0; i < group.n_columns; ++i) {
    const int column = group.columns[i];
    if (column >= 0 && s.columns[column].is_categorical && allows(s, branch, column))
      best = search_levels(s, judge, column, [&](int bin) { return sums_of(i, bin); }, best, place);
  }
  return best;
}
