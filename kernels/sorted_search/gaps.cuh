// Walks along a list, and gathers the sums before each of its gaps.
#pragma once

constexpr int kGapTile = kLanes > 1 ? 64 * kLanes : 128;  // entries; no thread has more than 64 sets of lanes

// `a`, then `b`.
__device__ inline Passed operator+(const Passed& a, const Passed& b) {
  return {a.g + b.g,
          a.h + b.h,
          a.gaps ? a.g_missing : a.g + b.g_missing,
          a.gaps ? a.h_missing : a.h + b.h_missing,
          b.gaps ? a.h + b.h_at_gap : a.h_at_gap,
          a.gaps + b.gaps};
}

struct Running {
  i64 g, h, gaps;
  __device__ Running operator+(Running b) const { return {g + b.g, h + b.h, gaps + b.gaps}; }
  __device__ Running operator-(Running b) const { return {g - b.g, h - b.h, gaps - b.gaps}; }
};

// The gaps among one tile of entries, from index 1. h[0] is for the last gap before the tile, or else far below 0.
struct GapTile {
  i64 g[kGapTile + 1 + kLanes], h[kGapTile + 1 + kLanes];  // of all entries before the gap
  i64 at[kGapTile + 1 + kLanes];                           // the entry after it; but 0 for a list's first gap
};

// One list of a branch.
struct List {
  const Entry* entries;
  const Pair* gh;
  int column;  // -1 if the slot is empty

  __device__ List(const Grower& s, const SortedSearch& t, const Branch& branch, int side, int slot)
      : entries(lists_of(s, t, side, slot) + branch.begin), gh(t.gh), column(column_in(t, branch.tree, slot)) {}

  __device__ bool may_split(const Branch& branch) const { return column >= 0 && !is_flat(entries, size_of(branch)); }

  // Fills the tile from entries [begin, end), and calls note(i, the tile's gaps through entry begin + i).
  template <class Note> __device__ Running fill(GapTile& tile, int begin, int end, Running done, Note note) const {
    int last_key = begin ? entries[begin - 1].key : 0;
    UNROLL for (i64 base = begin; base < end; base += blockDim.x * kInFlight) {
      const i64 first = base + threadIdx.x * kInFlight;
      int key = threadIdx.x ? entries[within(first - 1, end)].key : last_key;
      Running steps[kInFlight], mine = {};
      UNROLL for (int k = 0; k < kInFlight; ++k) {
        const Entry entry = entries[within(first + k, end)];
        const Pair pair = gh[entry.place];
        steps[k] = first + k < end ? Running{pair.g, pair.h, entry.key != key} : Running{};
        key = entry.key, mine = mine + steps[k];
      }
      last_key = entries[within(base + blockDim.x * kInFlight - 1, end)].key;
      const auto scan = block_prefix_sum(mine);
      Running before = done + (scan.through - mine);
      UNROLL for (int k = 0; k < kInFlight; ++k) {
        // A lone thread writes regardless, and lets the next entry overwrite that: it is cheaper than a branch.
        const i64 gap = before.gaps + 1;
        if (kWarp == 1 || steps[k].gaps) tile.g[gap] = before.g, tile.h[gap] = before.h, tile.at[gap] = first + k;
        before = before + steps[k];
        if (first + k < end) note(first + k - begin, before.gaps);
      }
      done = done + scan.total;
    }
    return done;
  }

  // Adds entries [begin, end) to `passed`, a tile at a time: visit(its first entry, its end, its gaps, passed).
  template <class Note, class Visit>
  __device__ Passed walk(GapTile& tile, int begin, int end, Passed passed, Note note, Visit visit) const {
    for (; begin < end; begin += kGapTile) {
      const int stop = lesser(begin + kGapTile, end);
      const Running done = fill(tile, begin, stop, {passed.g, passed.h, 0}, note);
      const bool has_first_gap = done.gaps && !passed.gaps;
      __syncthreads();
      if (threadIdx.x == 0) tile.h[0] = passed.gaps ? passed.h_at_gap : -(1LL << 50);
      if (threadIdx.x == 0 && has_first_gap) tile.at[1] = 0;
      if (has_first_gap) passed.g_missing = tile.g[1], passed.h_missing = tile.h[1];
      if (done.gaps) passed.h_at_gap = tile.h[done.gaps];
      passed.g = done.g, passed.h = done.h, passed.gaps += done.gaps;
      __syncthreads();
      visit(begin, stop, done.gaps, passed);
      __syncthreads();
    }
    return passed;
  }
};

// Cuts a list's present values into buckets of equal h. A value's bucket is where its first row falls:
//
//   bucket = floor(n_buckets * (h of the lower values + 1/2) / (h of all values)), in fixed-point units
struct Buckets {
  double scale, origin;

  __device__ Buckets(int n_buckets, const Branch& branch, const Passed& passed)
      : scale(n_buckets / greater(branch.sums.h - passed.h_missing, 1.0)),
        origin(passed.h_missing - 0.5 + 0.5 / scale) {}

  // kRounder + the bucket. `h` includes the missing values'.
  template <class T> __device__ T of(T h) const { return (h - origin) * scale + kRounder; }
};

// If so, each value has a bucket of its own instead.
__device__ inline bool has_few_values(const SortedSearch& t, const Branch& branch, int column) {
  return lesser(size_of(branch), t.n_distinct[column]) <= t.n_buckets;
}
