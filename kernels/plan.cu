// Opens a level's branches, and decides how each is searched for a split:
//
//   from its rows, with no histogram      if it is small
//   as parent minus sibling               if it is the larger child and the parent is still in the pool
//   from a histogram built from its rows  otherwise
//
// A larger child takes over its parent's slot; each built histogram takes a new one. When the pool
// has no room for that, it is emptied and the level is built from rows alone.

constexpr int kJobCost = 512;  // writing a piece costs about as much as adding this many rows

__device__ inline Range root_range(const Grower& s, int tree) {
  const int begin = tree * s.bins.stride;
  return {begin, begin + s.trees[tree].listed.left};
}

__device__ inline Range child_range(const Fork& fork, int side) {
  const int middle = fork.begin + fork.placed.left;
  return {side ? middle : fork.begin, side ? fork.end : middle};
}

// The regularisation that follows from the sums over a tree's rows:
//
//   lambda += reg_rows * H / rows        noise = noise_penalty * (sum of g^2) / H
__device__ inline void adapt_rule(Tree& tree) {
  tree.rule.reg_lambda += tree.reg_rows * tree.h / greater(tree.n_rows, 1);
  tree.noise = tree.noise_penalty * tree.squares * 0x1p32 / greater<i64>(tree.h, 1);
}

__device__ inline void open_roots(const Grower& s) {
  for (int t = threadIdx.x; t < s.n_trees; t += blockDim.x) {
    Tree& tree = s.trees[t];
    adapt_rule(tree);
    const int root = s.counters->n_nodes + t;
    s.roots[t] = {root, 0};
    const Sums sums = {(double)tree.g, (double)tree.h};
    const u64 key = key_of(s, t, kDrawForNodes);
    const Range rows = root_range(s, t);
    s.branches[t] = {sums, tree.bounds, key, t, root, 0, rows.begin, rows.end, 0, 0, 0};
  }
}

__device__ inline void open_children(const Grower& s, int level) {
  for (int i = threadIdx.x; i < s.counters->n_forks; i += blockDim.x) {
    const Fork& fork = s.forks[i];
    const auto open = [&](int side, Sums sums, Bounds bounds) {
      const u64 key = mix(fork.key, side);
      const int node = s.nodes[fork.node].left + side;
      const Range rows = child_range(fork, side);
      s.branches[2 * i + side] = {sums, bounds, key, fork.tree, node, level, rows.begin, rows.end, fork.slot, 0, 0};
    };
    open(0, fork.left, fork.left_bounds), open(1, fork.right, fork.right_bounds);
  }
}

enum Search { kNoSearch, kFromRows, kBuilt, kBuiltForBoth, kSubtracted };

__device__ inline Search search_for(const Grower& s, int i, int small_rows, bool subtract) {
  const auto alone = [&](const Branch& branch) {
    if (!s.listed.n_groups || !can_split(branch.sums, s.trees[branch.tree].rule)) return kNoSearch;
    if (s.is_partial || size_of(branch) > greater(small_rows, 1)) return kBuilt;
    return size_of(branch) < 2 ? kNoSearch : kFromRows;
  };
  if (subtract) {
    const auto mass = [&](const Branch& branch) { return s.is_partial ? branch.sums.h : size_of(branch); };
    const int larger = mass(s.branches[i & ~1]) > mass(s.branches[i | 1]) ? i & ~1 : i | 1;
    if (alone(s.branches[larger]) == kBuilt) return i == larger ? kSubtracted : kBuiltForBoth;
  }
  return alone(s.branches[i]);
}

__device__ inline bool is_job(Search search) { return search == kBuilt || search == kBuiltForBoth; }

__device__ inline bool has_room_to_subtract(const Grower& s, int n_branches, int small_rows) {
  int n_jobs = 0;
  for (int i = threadIdx.x; i < n_branches; i += blockDim.x) n_jobs += is_job(search_for(s, i, small_rows, true));
  return (i64)(s.counters->next_slot + block_sum(n_jobs)) * s.listed.n_groups <= s.pool_pieces;
}

struct Planned {
  i64 cost;
  int jobs, small;
  __device__ Planned operator+(Planned other) const {
    return {cost + other.cost, jobs + other.jobs, small + other.small};
  }
};

// One block. small_rows is at most kSmallNode, and never falls from one level to the next.
KERNEL(plan_level, 256, Grower s, int level, int small_rows) {
  Counters& counters = *s.counters;
  const int n_branches = level ? 2 * counters.n_forks : s.n_trees, n_groups = s.listed.n_groups;
  if (level) open_children(s, level);
  else open_roots(s);
  __syncthreads();
  const bool subtract = level && has_room_to_subtract(s, n_branches, small_rows);
  const int first_slot = subtract ? counters.next_slot : 0;

  Planned done = {};
  for (int base = 0; base < n_branches; base += blockDim.x) {
    const int i = base + threadIdx.x;
    const Search search = i < n_branches ? search_for(s, i, small_rows, subtract) : kNoSearch;
    const auto scan = block_prefix_sum(
        Planned{is_job(search) ? size_of(s.branches[i]) + kJobCost : 0, is_job(search), search == kFromRows});
    const Planned through = done + scan.through;
    done = done + scan.total;
    // Passes reuse the places of candidates, and keep_best saves what counts. Siblings come only in a single pass.
    const int place = (i64)(through.jobs - 1) * n_groups % s.pool_pieces;
    const auto assign = [&](int branch, int first, int count) {
      s.branches[branch].first_candidate = first, s.branches[branch].n_candidates = count;
    };
    if (search == kFromRows) s.small[through.small - 1] = i, assign(i, own_candidate(s, i), 1);
    if (search == kBuiltForBoth) assign(i ^ 1, s.pool_pieces + place, n_groups);
    if (is_job(search)) {
      s.jobs[through.jobs - 1] = {i, search == kBuiltForBoth ? i ^ 1 : -1};
      s.starts[through.jobs] = through.cost;
      s.branches[i].slot = first_slot + through.jobs - 1;
      assign(i, place, n_groups);
    }
  }
  __syncthreads();
  if (threadIdx.x) return;
  if (level == 0) counters.n_nodes += s.n_trees;
  counters.n_branches = n_branches, counters.n_jobs = done.jobs, counters.n_small = done.small;
  counters.next_slot = first_slot + done.jobs;
}
