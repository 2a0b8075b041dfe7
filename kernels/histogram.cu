// Builds the histograms of a level's jobs:
//
//   piece[bin][g, h][column] = sum of gh[r] over the branch's rows r with bins[r][column] == bin

constexpr int kPrefetchRows = 24;

// This block's part of the pass: visit(branch, group, piece, begin, end), for rows[begin, end).
template <class Visit> __device__ inline void for_each_piece(const Grower& s, int pass, Visit visit) {
  const Pass tasks(s, pass);
  for_each_span(s.starts, s.listed.n_groups, tasks.first, tasks.last, [&](int job, int group, int begin, int end) {
    const Branch branch = s.branches[s.jobs[job].branch];
    if (begin >= size_of(branch)) return;  // only the job's fixed cost fell to this block
    end = lesser(end, size_of(branch));
    i64* piece = piece_of(s, branch.slot, group, pass);
    visit(branch, Group(s, branch.tree, group), piece, branch.begin + begin, branch.begin + end);
  });
}

// Clears a piece's lines from the fraction from / whole of them up to to / whole.
__device__ inline void clear_piece(const Group& group, i64* piece, i64 from = 0, i64 to = 1, i64 whole = 1) {
  const int end = 2 * group.n_bins * to / whole * kGroup;
  for (int i = 2 * group.n_bins * from / whole * kGroup + threadIdx.x; i < end; i += blockDim.x) piece[i] = 0;
}

// The blocks that will add to one piece each clear a part of it. For partial rows, all pieces are cleared.
// Launch with build_histograms' number of blocks.
KERNEL(clear_histograms, 512, Grower s, int pass) {
  if (!s.is_partial)
    return for_each_piece(s, pass, [&](const Branch& branch, const Group& group, i64* piece, int begin, int end) {
      const int size = size_of(branch);
      if (end - begin < size) clear_piece(group, piece, begin - branch.begin, end - branch.begin, size);
    });
  const Pass tasks(s, pass);
  const Share share(tasks.first, tasks.last);
  for (i64 task = share.begin; task < share.end; ++task) {
    const Branch& branch = s.branches[s.jobs[task / s.listed.n_groups].branch];
    const int group = task % s.listed.n_groups;
    clear_piece(Group(s, branch.tree, group), piece_of(s, branch.slot, group, pass));
  }
}

// Adds the rows to bins [first_bin, first_bin + kWindow).
template <class Bin>
__device__ inline void add_rows(BlockHistogram<Bin>& sums, const Bin* bins, int first_bin, const Pair* gh,
                                const int* rows, int count) {
  using Histogram = BlockHistogram<Bin>;
  bins = hoisted(bins + Histogram::first_column()), gh = hoisted(gh), rows = hoisted(rows);
  const u32 step = blockDim.x / Histogram::kThreadsPerRow, last = count - 1;
  const u32 in_warp = threadIdx.x % kWarp / Histogram::kThreadsPerRow;
  for (u32 i = threadIdx.x / Histogram::kThreadsPerRow; i - in_warp <= last; i += step * kInFlight) {
    __syncwarp();  // or the threads that once stop for a carry may run apart from then on
    const i64 ahead = rows[lesser(i + kPrefetchRows, last)];
    prefetch(bins + ahead * kGroup), prefetch(gh + ahead);
    typename Histogram::Row fetched[kInFlight];
    Pair pairs[kInFlight];
    UNROLL for (int k = 0; k < kInFlight; ++k) {
      const u64 row = (u32)rows[lesser(i + k * step, last)];
      fetched[k] = Histogram::fetch(bins + row * kGroup, first_bin), pairs[k] = gh[row];
    }
    // Skipping the first row would make NVRTC put off its loads until the others have arrived.
    if (i > last) pairs[0] = {};
    UNROLL for (int k = 0; k < kInFlight; ++k)
      if (k == 0 || i + k * step <= last) sums.add(fetched[k], pairs[k]);
  }
}

template <class Bin> __device__ inline void build_pieces(const Grower& s, int level, int pass) {
  constexpr int kWindow = BlockHistogram<Bin>::kWindow;
  BlockHistogram<Bin> sums;
  for_each_piece(s, pass, [&](const Branch& branch, const Group& group, i64* piece, int begin, int end) {
    for (int first = 0; first < (sizeof(Bin) > 1 ? group.n_bins : 1); first += kWindow) {
      const bool alone = !s.is_partial && end - begin == size_of(branch);
      sums.begin(piece + first * 2 * kGroup, lesser(kWindow, group.n_bins - first), group.n_columns, alone);
      add_rows(sums, (const Bin*)group.rows, first, pairs_of(s, branch.tree), rows_of(s, level) + begin, end - begin);
      sums.end();
    }
  });
}

// Launch with kHistogramBytes of dynamic shared memory.
KERNEL(build_histograms, 1024, Grower s, int level, int pass) {
  if (s.listed.is_wide) build_pieces<u16>(s, level, pass);
  else build_pieces<u8>(s, level, pass);
}
