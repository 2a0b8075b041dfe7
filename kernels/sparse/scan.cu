// Searches the columns that have no histograms, for all of a level's nodes at once. A thread takes a column:
// it chains the entries of each node together, and then goes along each chain. The work follows the entries,
// however many nodes and bins there are.

constexpr int kScanAhead = 32;  // entries

// Improves trail.best with the splits that follow each bin of a chain. A lane is a threshold.
__device__ inline void search_chain(const Grower& s, const Branch& branch, const Entries& entries, const int* links,
                                    int column, Trail& trail) {
  const Judge judge(s, branch);
  const i64 start = entries.starts[column];
  const int* rows = entries.rows + start;
  const u8* bins = entries.bins + start;
  const int usual = entries.usual[column];
  const Cell rest = {to_whole(judge.parent.g) - trail.g, to_whole(judge.parent.h) - trail.h};
  Cell left = usual ? Cell{} : rest;
  int at = trail.head;
  const auto step = [&] {
    const Pair gh = s.gh[rows[at]];
    left.g += gh.g, left.h += gh.h, at = links[at];
  };
  while (at >= 0 && bins[at] == 0) step();

  const auto column_of = [&](int) { return column; };
  LaneSearch search(judge, Merit(s, branch, column_of), splat(1), splat(to_real(left.g)), splat(to_real(left.h)));
  const Real direction = splat(s.limits.is_bounded ? s.columns[column].direction : 0);
  i64 held[3][kLanes] = {};  // bins, g and h. To offer one twice does no harm, and zeros are too light.
  int n_held = 0, bin = 0;
  const auto offer = [&] { search.offer<true>(load(held[0]), to_real(load(held[1])), to_real(load(held[2])), direction); };
  const auto move_on_to = [&](int next) {
    held[0][n_held % kLanes] = bin, held[1][n_held % kLanes] = left.g, held[2][n_held % kLanes] = left.h;
    n_held += next != bin, bin = next;
    if (n_held == kLanes) offer(), n_held = 0;
  };
  for (; at >= 0 && bins[at] < usual; step()) move_on_to(bins[at]);
  if (usual) move_on_to(usual), left.g += rest.g, left.h += rest.h;
  for (; at >= 0; step()) move_on_to(bins[at]);
  if (!n_held && !search.can_beat(trail.best)) return;
  held[0][n_held % kLanes] = held[1][n_held % kLanes] = held[2][n_held % kLanes] = 0;  // it may be half a bin
  if (n_held) offer();
  if (search.can_beat(trail.best) && allows(s, branch, column))
    trail.best = better(trail.best, search.best(column_of));
}

// A wide level may leave room for only some threads to keep their trails.
KERNEL(scan_entries, 128, Grower s, Entries entries, Bundles bundles, Trails scan, Frontier* frontier, const int* reached) {
  constexpr int kStrip = kLanes * kLanes;  // neighbouring columns for each thread
  const Frontier level = *frontier;
  if (level.first == level.end || (level.n_bundles == bundles.count && !bundles.n_unbundled)) return;
  const int n_threads = lesser<int>(scan.count / (level.end - level.first), gridDim.x * blockDim.x);
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= n_threads) return;
  if (thread == 0) frontier->n_scanning = n_threads;
  const u32 width = level.end - level.first, offset = level.first - level.root;
  const double min_h = s.trees[0].rule.min_h;
  const i64 n_entries = entries.starts[s.bins.n_columns];
  Trail* trails = scan.at + (i64)thread * width;
  for (u32 node = 0; node < width; ++node) trails[node] = {0, -1, -1, 0, -1, no_candidate()};

  for (int strip = thread * kStrip; strip < s.bins.n_columns; strip += n_threads * kStrip)
    for (int column = strip; column < lesser(strip + kStrip, s.bins.n_columns); ++column) {
      if (bundles.of_column[column] < level.n_bundles) continue;
      if (s.limits.per_tree < s.limits.n_features && !tree_allows(s, 0, s.columns[column].feature)) continue;
      const i64 start = entries.starts[column];
      const int* rows = entries.rows + start;
      int *links = scan.links + start, latest = -1;
      const int count = entries.starts[column + 1] - start, last = lesser<i64>(n_entries - start, count + kScanAhead) - 1;
      for (int i = 0; i < count; ++i) {
        const int ahead = rows[lesser(i + kScanAhead, last)];
        prefetch(reached + ahead), prefetch(s.gh + ahead);
        const u32 node = reached[rows[i]] - offset;
        if (node >= width) continue;
        const Pair gh = s.gh[rows[i]];
        Trail& trail = trails[node];
        if (trail.tail < 0) trail.earlier = latest, latest = node, trail.head = i;
        else links[trail.tail] = i;
        trail.tail = i, trail.g += gh.g, trail.h += gh.h;
      }
      for (; latest >= 0; latest = trails[latest].earlier) {
        Trail& trail = trails[latest];
        links[trail.tail] = -1;
        // One side of any split has only stored entries.
        if (scan.branches[latest] >= 0 && to_real(trail.h) >= min_h)
          search_chain(s, s.branches[scan.branches[latest]], entries, links, column, trail);
        trail.g = trail.h = 0, trail.tail = -1;
      }
    }
}

// sorted_candidates[branch] = the best that any thread of the scan found
KERNEL(collect_trails, 256, Grower s, Trails scan, const Frontier* frontier) {
  const Frontier level = *frontier;
  for (int i = blockIdx.x; i < s.counters->n_branches; i += gridDim.x) {
    const Trail* trails = scan.at + (s.branches[i].node - level.first);
    Candidate best = no_candidate();
    for (i64 thread = threadIdx.x; thread < level.n_scanning; thread += blockDim.x)
      best = better(best, trails[thread * (level.end - level.first)].best);
    best = block_best(best);
    if (threadIdx.x == 0) s.sorted_candidates[i] = best;
  }
}
