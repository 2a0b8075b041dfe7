// Histograms of stored entries. A slot of the pool holds [line][kGroup] Cells. plan_level takes it
// for listed.n_groups pieces, each of which yields a candidate.

__device__ inline Cell* cells_of(const Grower& s, int slot, int pass) { return (Cell*)piece_of(s, slot, 0, pass); }

__device__ inline int lines_in_use(const Bundles& bundles, const Frontier* frontier) {
  return bundles.at[frontier->n_bundles].first_line;
}

// After plan_level: finds the level's nodes, and decides which bundles are still worth their histograms.
// If the level would take several passes, those are just the ones that are never scanned. One block.
KERNEL(plan_entries, 256, Grower s, int level, Bundles bundles, Frontier* frontier, int* branch_of) {
  const Counters counters = *s.counters;
  const int root = s.roots[0].node, first = level ? frontier->end : root;
  const int offered = level ? frontier->n_bundles : bundles.count;
  const bool fits = (i64)counters.n_jobs * s.listed.n_groups <= s.pool_pieces;
  const int least = fits ? counters.n_branches : kEveryLevel;
  int kept = 0;
  for (int i = threadIdx.x; i < offered; i += blockDim.x) kept += bundles.at[i].most_branches >= least;
  for (int i = threadIdx.x; i < counters.n_nodes - first; i += blockDim.x) branch_of[i] = -1;
  kept = block_sum(kept);
  for (int i = threadIdx.x; i < counters.n_branches; i += blockDim.x) {
    Branch& branch = s.branches[i];
    if (can_split(branch.sums, s.trees[0].rule)) branch_of[branch.node - first] = i;
    if (!kept) branch.n_candidates = 0;
  }
  if (threadIdx.x == 0) *frontier = {root, first, counters.n_branches ? counters.n_nodes : first, 0, kept, 0};
}

KERNEL(clear_bundles, 512, Grower s, int pass, Bundles bundles, const Frontier* frontier) {
  const Pass tasks(s, pass);
  const int first_job = tasks.first / s.listed.n_groups, n_jobs = (tasks.last - tasks.first) / s.listed.n_groups;
  for_each_slice(n_jobs, (i64)lines_in_use(bundles, frontier) * 2 * kGroup, [&](int job, int begin, int end) {
    i64* words = (i64*)cells_of(s, s.branches[s.jobs[first_job + job].branch].slot, pass);
    for (int i = begin + threadIdx.x; i < end; i += blockDim.x) words[i] = 0;
  });
}

// cells[c] += gh[r], for each entry c of each row r of a job's branch
KERNEL(build_bundles, 512, Grower s, int level, int pass, Bundles bundles, const Frontier* frontier) {
  constexpr int kThreads = BlockCells::kThreadsPerRow;
  SHARED(BlockCells::Window, window);
  const Pass tasks(s, pass);
  const u32 n_cells = lines_in_use(bundles, frontier) * kGroup;
  const int n_groups = s.listed.n_groups;
  if (n_cells) for_each_span(s.starts, 1, tasks.first / n_groups, tasks.last / n_groups, [&](int job, int, int begin, int end) {
    const Branch& branch = s.branches[s.jobs[job].branch];
    if (begin >= size_of(branch)) return;
    const int count = lesser(end, size_of(branch)) - begin;
    const int* rows = rows_of(s, level) + branch.begin + begin;
    BlockCells sums(window, cells_of(s, branch.slot, pass), n_cells, count == size_of(branch));
    for (int i = threadIdx.x / kThreads; i < count; i += blockDim.x / kThreads) {
      const int far = rows[lesser(i + 16, count - 1)], near = rows[lesser(i + 8, count - 1)], row = rows[i];
      const u32* soon = bundles.cells + bundles.row_starts[near];
      prefetch(bundles.row_starts + far), prefetch(s.gh + far), prefetch(soon), prefetch(soon + 16), prefetch(soon + 32);
      const Pair gh = s.gh[row];
      const u32* last = bundles.cells + bundles.row_starts[row + 1];
      for (const u32* at = bundles.cells + bundles.row_starts[row] + threadIdx.x % kThreads; at < last && *at < n_cells;
           at += kThreads)
        sums.add(*at, gh);
    }
    sums.end();
  });
}

// The better of `best` and the splits of kLanes columns, whose cells start at `cells`.
__device__ inline Candidate search_lanes(const Grower& s, const Branch& branch, const Judge& judge, Bundle bundle,
                                         const int* columns, const u8* usual_bins, const Cell* cells, Candidate best) {
  const auto g_at = [&](int line) { return load_g(cells + line * kGroup); };
  const auto h_at = [&](int line) { return load_h(cells + line * kGroup); };
  Whole g{}, h{};
  for (int line = 0; line < bundle.n_lines; ++line) g += g_at(line), h += h_at(line);
  // One side of any split has only stored entries.
  if (!any_lane(to_real(h) >= judge.rule.min_h)) return best;
  const Real g_usual = judge.parent.g - to_real(g), h_usual = judge.parent.h - to_real(h);
  const Whole usual = test_lanes([&](int i) { return usual_bins[i]; });
  Real direction{};
  if (s.limits.is_bounded) direction = lanes_of([&](int i) { return s.columns[greater(columns[i], 0)].direction; });

  g = bundle.has_missing ? g_at(0) : Whole{}, h = bundle.has_missing ? h_at(0) : Whole{};
  const auto through = [&](Whole before, Whole with, Real of_usual, Whole bin) {
    return usual > bin ? to_real(with) : to_real(usual > 0 ? before : with) + of_usual;
  };
  Whole bin{};
  const Merit merit(s, branch, [&](int i) { return columns[i]; });
  LaneSearch search(judge, merit, splat(1), through(g, g, g_usual, bin), through(h, h, h_usual, bin));
  if (search.any_missing) search.offer<true>(bin, search.g_missing, search.h_missing, direction);
  for (int line = bundle.has_missing; line < bundle.n_lines; ++line) {
    const Whole g_with = g + g_at(line), h_with = h + h_at(line);
    bin += 1;
    search.offer<true>(bin, through(g, g_with, g_usual, bin), through(h, h_with, h_usual, bin), direction);
    g = g_with, h = h_with;
  }
  if (!search.can_beat(best)) return best;
  search.allowed = lanes_of([&](int i) {
    return columns[i] >= 0 && lane(search.score, i) >= best.score && allows(s, branch, columns[i]);
  });
  return better(best, search.best([&](int i) { return columns[i]; }));
}

// As evaluate_histograms. A piece has the bundles that start in its share of the lines, and a warp takes a bundle.
KERNEL(evaluate_bundles, 512, Grower s, int pass, Bundles bundles, const Frontier* frontier) {
  const Pass tasks(s, pass);
  const i64 n_lines = lines_in_use(bundles, frontier), n_groups = s.listed.n_groups;
  for (i64 task = 2 * tasks.first + blockIdx.x; n_lines && task < 2 * tasks.last; task += gridDim.x) {
    const Job job = s.jobs[task / n_groups / 2];
    const int which = task % n_groups, index = task / n_groups % 2 ? job.sibling : job.branch;
    if (index < 0) continue;
    const Branch& branch = s.branches[index];
    const Judge judge(s, branch);
    Cell* own = cells_of(s, branch.slot, pass);
    const Cell* built = cells_of(s, s.branches[job.branch].slot, pass);
    const int first = bundles.from_line[n_lines * which / n_groups], last = bundles.from_line[n_lines * (which + 1) / n_groups];
    Candidate best = no_candidate();
    for (int i = first + threadIdx.x / kWarp; i < last && can_split(judge.parent, judge.rule); i += blockDim.x / kWarp) {
      const Bundle bundle = bundles.at[i];
      const i64 start = (i64)bundle.first_line * kGroup, end = start + bundle.n_lines * kGroup;
      if (own != built)
        for (i64 at = start + threadIdx.x % kWarp; at < end; at += kWarp) own[at] = {own[at].g - built[at].g, own[at].h - built[at].h};
      for (int place = threadIdx.x % kWarp * kLanes; place < kGroup; place += kWarp * kLanes)
        best = search_lanes(s, branch, judge, bundle, bundles.columns + i * kGroup + place,
                            bundles.usual + i * kGroup + place, own + start + place, best);
    }
    best = block_best(best);
    if (threadIdx.x == 0) s.candidates[branch.first_candidate + which] = best;
  }
}
