// Finds each branch's best split, from its histogram or, if it is small, from its rows.
// Both searches give the same answer. A lane is a column, and the warps divide the thresholds.

// The best threshold so far for each of kLanes columns.
struct ColumnSearch {
  Sums parent;
  Rule rule;
  Real g_missing, h_missing;
  bool any_missing;
  Real score = splat(-1), g_left{}, h_left{};
  Whole place{};  // 2 * bin + (1 if missing values go left); the lowest wins a tie

  __device__ ColumnSearch(Sums sums, const Rule& tree_rule, Real g, Real h)
      : parent(sums), rule(tree_rule), g_missing(g), h_missing(h), any_missing(any_lane((g != 0) | (h != 0))) {}

  // g and h are the sums over bins 0..bin. kAscending promises that bins come in order.
  template <bool kAscending> __device__ void offer(Whole bin, Real g, Real h) {
    if (any_missing) consider<kAscending>(2 * bin, g - g_missing, h - h_missing);
    consider<kAscending>(2 * bin + 1, g, h);
  }

  template <bool kAscending> __device__ void consider(Whole at, Real g, Real h) {
    const Real offered = split_score(g, h, parent, rule);
    auto wins = offered > score;
    if (!kAscending) wins = wins | ((offered == score) & (at < place));
    place = wins ? at : place, g_left = wins ? g : g_left, h_left = wins ? h : h_left;
    score = greater(offered, score);
  }

  __device__ Candidate best(int first_column) const {
    int i = 0;
    for (int other = 1; other < kLanes; ++other) i = lane(score, other) > lane(score, i) ? other : i;
    const bool seen = lane(g_missing, i) != 0 || lane(h_missing, i) != 0;
    const int at = lane(place, i), missing = !seen ? kMissingUnseen : at % 2 ? kMissingLeft : kMissingRight;
    return {lane(score, i), {lane(g_left, i), lane(h_left, i)}, first_column + i, at / 2, missing};
  }
};

// visit(first of this thread's kLanes columns); every warp covers the whole group.
template <class Visit> __device__ inline void for_each_column(int n_columns, Visit visit) {
  for (int column = threadIdx.x % kWarp * kLanes; column < n_columns; column += kWarp * kLanes) visit(column);
}

// Writes the best of all threads' candidates.
__device__ inline void keep_best(Candidate mine, Candidate* out) {
  mine = block_scan(mine, [](const Candidate& a, const Candidate& b) { return better(a, b); }).total;
  if (threadIdx.x == 0) *out = mine;
}

__device__ inline void search_piece(const Grower& s, const Branch& branch, int group, const i64* piece) {
  const Rule rule = s.trees[branch.tree].rule;
  const int n_bins = s.group_bins[group], n_columns = group_columns(s.bins, group);
  const int warp = threadIdx.x / kWarp, each = divide_up<int>(n_bins, blockDim.x / kWarp);
  const int begin = lesser(warp * each, n_bins), end = lesser(begin + each, n_bins);
  const auto g_at = [&](int bin, int column) { return load(piece + bin * 2 * kGroup + column); };
  const auto h_at = [&](int bin, int column) { return g_at(bin, kGroup + column); };

  SHARED(Whole[kMaxWarps][2][kGroup], totals);  // of each warp's bins, for the warps above it
  if (end < n_bins) for_each_column(n_columns, [&](int column) {
    Whole g{}, h{};
    for (int bin = begin; bin < end; ++bin) g += g_at(bin, column), h += h_at(bin, column);
    totals[warp][0][column] = g, totals[warp][1][column] = h;
  });
  __syncthreads();

  Candidate best = no_candidate();
  if (begin < end && can_split(branch.sums, rule)) for_each_column(n_columns, [&](int column) {
    ColumnSearch search(branch.sums, rule, to_real(g_at(0, column)), to_real(h_at(0, column)));
    Whole g{}, h{}, at = Whole{} + begin;
    for (int lower = 0; lower < warp; ++lower) g += totals[lower][0][column], h += totals[lower][1][column];
    for (int bin = begin; bin < end; ++bin, at += 1) {
      g += g_at(bin, column), h += h_at(bin, column);
      search.offer<true>(at, to_real(g), to_real(h));
    }
    best = better(best, search.best(group * kGroup + column));
  });
  keep_best(best, s.candidates + branch.first_candidate + group);
}

__device__ inline void subtract_piece(i64* __restrict from, const i64* __restrict piece, int n_bins) {
  const int n_cells = n_bins * 2 * kGroup, step = blockDim.x;
  for (int i = threadIdx.x; i < n_cells; i += step * kInFlight) {
    i64 rest[kInFlight];
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      const int at = k && i + k * step < n_cells ? i + k * step : i;
      rest[k] = from[at] - piece[at];
    }
    UNROLL for (int k = 0; k < kInFlight; ++k)
      if (i + k * step < n_cells) from[i + k * step] = rest[k];
  }
}

// One candidate for each (branch, group) of the pass. First, for a larger sibling:
//
//   its piece, which still holds the parent's sums, -= the built piece
KERNEL(evaluate_histograms, 512, Grower s, int pass) {
  const Pass tasks(s, pass);
  const Share share(2 * tasks.first, 2 * tasks.last);
  for (i64 task = share.begin; task < share.end; ++task) {
    const Job job = s.jobs[task / 2 / s.bins.n_groups];
    const int group = task / 2 % s.bins.n_groups, index = task % 2 ? job.sibling : job.branch;
    if (index < 0) continue;
    const Branch branch = s.branches[index];
    i64* piece = piece_of(s, branch.slot, group, pass);
    if (index == job.sibling) {
      subtract_piece(piece, piece_of(s, s.branches[job.branch].slot, group, pass), s.group_bins[group]);
      __syncthreads();
    }
    search_piece(s, branch, group, piece);
  }
}

// One candidate for each small branch. Every row's bin is a threshold, and its left sums take a
// pass over the rows: for so few, that beats clearing and scanning a histogram.
KERNEL(evaluate_rows, 128, Grower s, int level) {
  SHARED(i64[kSmallNode][kGroup], bins);
  SHARED(Sums[kSmallNode], gh);
  for (int task = blockIdx.x; task < s.counters->n_small; task += gridDim.x) {
    const Branch branch = s.branches[s.small[task]];
    const Rule rule = s.trees[branch.tree].rule;
    const int* rows = rows_of(s, level) + branch.begin;
    const int count = size_of(branch);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const Pair pair = pairs_of(s, branch.tree)[rows[i]];
      gh[i] = {(double)pair.g, (double)pair.h};
    }
    Candidate best = no_candidate();
    for (int group = 0; group < s.bins.n_groups; ++group) {
      for (int i = threadIdx.x / kWarp; i < count; i += blockDim.x / kWarp) {
        const u8* __restrict row = group_rows(s.bins, group) + (i64)rows[i] * kGroup;
        for (int column = threadIdx.x % kWarp; column < kGroup; column += kWarp) bins[i][column] = row[column];
      }
      __syncthreads();
      for_each_column(group_columns(s.bins, group), [&](int column) {
        Real g, h;
        const auto sum_through = [&](Whole bin) {
          g = h = Real{};
          for (int i = 0; i < count; ++i) {
            const auto left = load(bins[i] + column) <= bin;
            g = left ? g + gh[i].g : g, h = left ? h + gh[i].h : h;
          }
        };
        sum_through(Whole{});
        ColumnSearch search(branch.sums, rule, g, h);
        for (int i = threadIdx.x / kWarp; i < count; i += blockDim.x / kWarp) {
          const Whole bin = load(bins[i] + column);
          sum_through(bin);
          search.offer<false>(bin, g, h);
        }
        best = better(best, search.best(group * kGroup + column));
      });
      __syncthreads();
    }
    keep_best(best, s.candidates + branch.first_candidate);
  }
}
