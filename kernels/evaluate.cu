// Finds each branch's best split, from its histogram or, if it is small, from its rows.
// Both searches give the same answer. A lane is a column, and the warps divide the thresholds.

// visit(first of this thread's kLanes places in the group); every warp covers the whole group.
template <class Visit> __device__ inline void for_each_column(const Group& group, Visit visit) {
  for (int first = threadIdx.x % kWarp * kLanes; first < group.n_columns; first += kWarp * kLanes) visit(first);
}

// The best of this thread's thresholds. offer_all(first, merit, allowed, direction) returns a LaneSearch.
template <class OfferAll>
__device__ inline Candidate search_columns(const Grower& s, const Branch& branch, const Group& group,
                                           OfferAll offer_all) {
  Candidate best = no_candidate();
  for_each_column(group, [&](int first) {
    const int* columns = group.columns + first;
    Real allowed = splat(1), direction{};
    if (s.limits.is_restricted || s.candidate_sets) allowed = lanes_of([&](int i) {
      return columns[i] >= 0 && !s.columns[columns[i]].is_categorical && allows(s, branch, columns[i]);
    });
    if (s.limits.is_bounded) direction = lanes_of([&](int i) { return s.columns[greater(columns[i], 0)].direction; });
    const auto column_of = [&](int i) { return columns[i]; };
    if (any_lane(allowed != 0))
      best = better(best, offer_all(first, Merit(s, branch, column_of), allowed, direction).best(column_of));
  });
  const int later = (best.bin - 1) / kColumnCuts;  // from a run's bin to one of its columns'
  best.column += later, best.bin -= later * kColumnCuts;
  return best;
}

__device__ inline void search_piece(const Grower& s, const Branch& branch, const Group& group, const i64* piece,
                                    int place) {
  const Judge judge(s, branch);
  const int n_bins = group.n_bins;
  const int warp = threadIdx.x / kWarp, each = divide_up<int>(n_bins, blockDim.x / kWarp);
  const int begin = lesser(warp * each, n_bins), end = lesser(begin + each, n_bins);
  const auto g_at = [&](int bin, int column) { return load(piece + bin * 2 * kGroup + column); };
  const auto h_at = [&](int bin, int column) { return g_at(bin, kGroup + column); };

  SHARED(Whole[kMaxWarps][2][kGroup], totals);  // of each warp's bins, for the warps above it
  if (end < n_bins) for_each_column(group, [&](int column) {
    Whole g{}, h{};
    for (int bin = begin; bin < end; ++bin) g += g_at(bin, column), h += h_at(bin, column);
    totals[warp][0][column] = g, totals[warp][1][column] = h;
  });
  __syncthreads();

  const auto offer_all = [&](int column, const Merit& merit, Real allowed, Real direction) {
    LaneSearch search(judge, merit, allowed, to_real(g_at(0, column)), to_real(h_at(0, column)));
    Whole g{}, h{}, at = Whole{} + begin;
    for (int lower = 0; lower < warp; ++lower) g += totals[lower][0][column], h += totals[lower][1][column];
    for (int bin = begin; bin < end; ++bin, at += 1) {
      g += g_at(bin, column), h += h_at(bin, column);
      search.offer<true>(at, to_real(g), to_real(h), direction);
    }
    return search;
  };
  Candidate best = block_best(begin < end ? search_columns(s, branch, group, offer_all) : no_candidate());
  const auto sums_of = [&](int column, int bin) {
    return Sums{to_real(piece[bin * 2 * kGroup + column]), to_real(piece[(bin * 2 + 1) * kGroup + column])};
  };
  if (s.bin_values) best = between_values(s, group, sums_of, best);
  if (s.candidate_sets) best = search_categories(s, branch, group, sums_of, best, place);
  if (threadIdx.x == 0) s.candidates[place] = best;
}

// A warp takes one bin's g or h at a time.
__device__ inline void subtract_piece(i64* __restrict from, const i64* __restrict piece, const Group& group) {
  constexpr int kLines = kInFlight * kInFlight;  // loaded before any is stored
  const int n_lines = group.n_bins * 2, step = blockDim.x / kWarp;
  for (int line = threadIdx.x / kWarp; line < n_lines; line += step * kLines)
    for_each_column(group, [&](int column) {
      Whole rest[kLines];
      UNROLL for (int k = 0; k < kLines; ++k) {
        const int at = (k && line + k * step < n_lines ? line + k * step : line) * kGroup + column;
        rest[k] = load(from + at) - load(piece + at);
      }
      UNROLL for (int k = 0; k < kLines; ++k)
        if (line + k * step < n_lines) store(from + (line + k * step) * kGroup + column, rest[k]);
    });
}

// One candidate for each (branch, group) of the pass. First, for a larger sibling:
//
//   its piece, which still holds the parent's sums, -= the built piece
KERNEL(evaluate_histograms, 512, Grower s, int pass) {
  const Pass tasks(s, pass);
  const Share share(2 * tasks.first, 2 * tasks.last);
  for (i64 task = share.begin; task < share.end; ++task) {
    const Job job = s.jobs[task / 2 / s.listed.n_groups];
    const int which = task / 2 % s.listed.n_groups, index = task % 2 ? job.sibling : job.branch;
    if (index < 0) continue;
    const Branch& branch = s.branches[index];
    const Group group(s, branch.tree, which);
    i64* piece = piece_of(s, branch.slot, which, pass);
    if (index == job.sibling) {
      subtract_piece(piece, piece_of(s, s.branches[job.branch].slot, which, pass), group);
      __syncthreads();
    }
    const int place = branch.first_candidate + which;
    if (can_split(branch.sums, s.trees[branch.tree].rule)) search_piece(s, branch, group, piece, place);
    else if (threadIdx.x == 0) s.candidates[place] = no_candidate();
  }
}

// A small branch's rows, in shared memory.
struct FewRows {
  i64 bins[kSmallNode][kGroup];
  Sums gh[kSmallNode];
};

// Every row's bin is a threshold, and its left sums take a pass over the rows.
__device__ inline Candidate search_rows(const Grower& s, const Branch& branch, const Group& group, const FewRows& few) {
  const int count = size_of(branch);
  return search_columns(s, branch, group, [&](int column, const Merit& merit, Real allowed, Real direction) {
    Real g, h;
    const auto sum_through = [&](Whole bin) {
      g = h = Real{};
      for (int i = 0; i < count; ++i) {
        const auto left = load(few.bins[i] + column) <= bin;
        g = left ? g + few.gh[i].g : g, h = left ? h + few.gh[i].h : h;
      }
    };
    sum_through(Whole{});
    LaneSearch search(Judge(s, branch), merit, allowed, g, h);
    for (int i = threadIdx.x / kWarp; i < count; i += blockDim.x / kWarp) {
      const Whole bin = load(few.bins[i] + column);
      sum_through(bin);
      search.offer<false>(bin, g, h, direction);
    }
    return search;
  });
}

// One candidate for each small branch. For so few rows, that beats clearing and scanning a histogram.
KERNEL(evaluate_rows, 128, Grower s, int level) {
  SHARED(FewRows, few);
  for (int task = blockIdx.x; task < s.counters->n_small; task += gridDim.x) {
    const Branch& branch = s.branches[s.small[task]];
    const int* rows = rows_of(s, level) + branch.begin;
    const int count = size_of(branch);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const Pair pair = pairs_of(s, branch.tree)[rows[i]];
      few.gh[i] = {(double)pair.g, (double)pair.h};
    }
    const auto sums_of = [&](int column, int bin) {
      Sums sums = {};
      for (int i = 0; i < count; ++i)
        if (few.bins[i][column] == bin) sums.g += few.gh[i].g, sums.h += few.gh[i].h;
      return sums;
    };
    Candidate best = no_candidate();
    for (int which = 0; which < s.listed.n_groups; ++which) {
      const Group group(s, branch.tree, which);
      for (int i = threadIdx.x / kWarp; i < count; i += blockDim.x / kWarp) {
        const auto copy = [&](const auto* __restrict bins) {
          bins += (i64)rows[i] * kGroup;
          for (int column = threadIdx.x % kWarp; column < kGroup; column += kWarp) few.bins[i][column] = bins[column];
        };
        if (s.listed.is_wide) copy((const u16*)group.rows);
        else copy(group.rows);
      }
      __syncthreads();
      best = better(best, search_rows(s, branch, group, few));
      if (s.bin_values) best = between_values(s, group, sums_of, block_best(best));
      if (s.candidate_sets)
        best = search_categories(s, branch, group, sums_of, block_best(best), branch.first_candidate);
      __syncthreads();
    }
    best = block_best(best);
    if (threadIdx.x == 0) s.candidates[branch.first_candidate] = best;
  }
}
