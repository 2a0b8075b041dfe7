// Splits each branch whose best candidate gains enough, and writes the nodes.

constexpr int kForkCost = 32;  // starting on a fork costs about as much as moving this many rows

// value = eta * weight, back in real units.
__device__ inline void write_leaf(const Grower& s, const Tree& tree, int at, int parent, Sums sums, Bounds bounds) {
  s.forest.values[at] = tree.eta * (node_weight(sums, tree.rule, bounds) * tree.h_scale / tree.g_scale);
  Node& node = s.nodes[at];
  node.cover = sums.h / tree.h_scale, node.round = s.counters->round, node.tree = tree.place, node.parent = parent;
  make_leaf(s, at);
}

// The bins that go right. Where some nodes need a set all get one, so that a step makes one test.
__device__ inline void write_set(const Grower& s, const Node& node, const Candidate& best, u32* set) {
  for (int word = 0; word < kSetWords; ++word) {
    const u32 above = (u32)(~0ULL << clamp(node.bin + 1 - 32 * word, 0, 32)) | (!word && !node.missing_left);
    set[word] = best.test == kBySet ? s.candidate_sets[(i64)best.bin * kSetWords + word] : above;
  }
}

// Where a branch saw no missing values, they will go the way of the column's median.
__device__ inline void write_split(const Grower& s, const Tree& tree, int at, Candidate best, double gain, int left) {
  Node& node = s.nodes[at];
  node.gain = gain * tree.h_scale / tree.g_scale / tree.g_scale;
  node.left = left, node.column = best.column, node.bin = best.test == kByBin ? best.bin : 0;
  const Column& column = s.columns[best.column];
  const bool median_left = best.test == kByValue ? column.median < best.threshold : column.median_bin <= best.bin;
  node.missing_left = best.missing == kMissingUnseen ? median_left : best.missing;
  Route route = route_of(best.column, node.bin, node.missing_left, left);
  route.is_raw = best.test == kByValue;
  if (s.forest.thresholds) s.forest.thresholds[at + 1] = best.threshold;
  if (s.forest.sets) route.detail = at + 1, write_set(s, node, best, s.forest.sets + (at + 1LL) * kSetWords);
  s.forest.routes[at] = route;
}

// The bounds of the left child (side 0) or the right one (1) of a split with this direction.
__device__ inline Bounds narrowed(Bounds bounds, int direction, int side, double middle) {
  const int lean = side ? direction : -direction;
  return {lean > 0 ? middle : bounds.low, lean < 0 ? middle : bounds.high};
}

// A monotone split keeps its two sides apart, at the mean of their weights.
__device__ inline Fork fork_of(const Grower& s, int index, const Candidate& best) {
  const Branch& branch = s.branches[index];
  const Rule& rule = s.trees[branch.tree].rule;
  const Sums right = {branch.sums.g - best.left.g, branch.sums.h - best.left.h};
  Fork fork = {best.left,   right, branch.bounds, branch.bounds, branch.key, branch.tree,
               branch.node, index, branch.slot,   branch.begin,  branch.end, {0, 0}};
  const bool parts_missing = best.test == kByValue ? best.threshold == -infinity() : best.bin == 0;
  const int direction = parts_missing ? 0 : s.columns[best.column].direction;
  if (direction == 0) return fork;
  const double middle = (node_weight(best.left, rule, branch.bounds) + node_weight(right, rule, branch.bounds)) / 2;
  fork.left_bounds = narrowed(branch.bounds, direction, 0, middle);
  fork.right_bounds = narrowed(branch.bounds, direction, 1, middle);
  return fork;
}

// After each pass of a level that has several: keeps just the best of a job's candidates so far, as
// the next pass will reuse their places. One block.
KERNEL(keep_best, 128, Grower s, int pass) {
  const Pass tasks(s, pass);
  const int n_groups = s.listed.n_groups;
  if (tasks.first == tasks.last || (i64)s.counters->n_jobs * n_groups <= s.pool_pieces) return;
  const i64 first_job = tasks.first / n_groups;
  for_each_index(divide_up<i64>(tasks.last, n_groups) - first_job, [&](i64 i) {
    const i64 start = (first_job + i) * n_groups;
    const int index = s.jobs[first_job + i].branch, own = own_candidate(s, index);
    Branch& branch = s.branches[index];
    if (!branch.n_candidates) return;
    Candidate best = start < tasks.first ? s.candidates[own] : no_candidate();
    for (i64 task = greater(start, tasks.first); task < lesser(start + n_groups, tasks.last); ++task)
      best = better(best, s.candidates[branch.first_candidate + task - start]);
    if (best.test == kBySet) {
      for (int word = 0; word < kSetWords; ++word)
        s.candidate_sets[(i64)own * kSetWords + word] = s.candidate_sets[(i64)best.bin * kSetWords + word];
      best.bin = own;
    }
    s.candidates[own] = best;
    if (start + n_groups <= tasks.last) branch.first_candidate = own, branch.n_candidates = 1;
  });
}

// The score of a branch's winner, which may have won on its merit.
__device__ inline double score_of(const Grower& s, const Judge& judge, const Candidate& best) {
  if (!s.limits.by_merit) return best.score;
  return best.score < 0 ? -infinity() : lane(judge.split_score(splat(best.left.g), splat(best.left.h), Real{}), 0);
}

struct Chosen {
  int splits, forks;
  __device__ Chosen operator+(Chosen other) const { return {splits + other.splits, forks + other.forks}; }
};

// Children are numbered in the order of their parents, so a tree's layout is fixed.
__device__ inline Chosen split_branches(const Grower& s, int level) {
  const int n_branches = s.counters->n_branches, first_child = s.counters->n_nodes;
  Chosen done = {};
  for (int base = 0; base < n_branches; base += blockDim.x) {
    const bool valid = base + (int)threadIdx.x < n_branches;
    const int index = valid ? base + threadIdx.x : 0;
    const Branch& branch = s.branches[index];
    const Tree& tree = s.trees[branch.tree];
    Candidate best = s.sorted_candidates ? s.sorted_candidates[index] : no_candidate();
    for (int i = 0; i < branch.n_candidates; ++i) best = better(best, s.candidates[branch.first_candidate + i]);
    const Judge judge(s, branch);
    const double gain = score_of(s, judge, best) - judge.parent_score();
    const bool splits = valid && gain >= tree.rule.min_gain;
    const double heavier = greater(best.left.h, branch.sums.h - best.left.h);
    const bool forks = splits && level + 1 < tree.max_depth && can_split({0, heavier}, tree.rule);

    const auto scan = block_prefix_sum(Chosen{splits, forks});
    const Chosen through = done + scan.through;
    done = done + scan.total;
    if (valid && level == 0) write_leaf(s, tree, branch.node, -1, branch.sums, branch.bounds);
    if (!splits) continue;
    const int left = first_child + 2 * (through.splits - 1);
    write_split(s, tree, branch.node, best, gain, left);
    const Fork fork = fork_of(s, index, best);
    write_leaf(s, tree, left, branch.node, fork.left, fork.left_bounds);
    write_leaf(s, tree, left + 1, branch.node, fork.right, fork.right_bounds);
    s.roots[branch.tree].depth = level + 1;  // every writer stores the same value
    if (forks) s.forks[through.forks - 1] = fork;
  }
  __syncthreads();
  return done;
}

struct Queued {
  i64 cost;
  int forks;
  __device__ Queued operator+(Queued other) const { return {cost + other.cost, forks + other.forks}; }
};

// Drops the forks that max_leaves has cut, and adds up the cost of the rest. Returns their number.
__device__ inline int queue_forks(const Grower& s, int n_forks) {
  Queued done = {};
  for (int base = 0; base < n_forks; base += blockDim.x) {
    const Fork fork = s.forks[lesser<int>(base + threadIdx.x, n_forks - 1)];
    const bool kept = base + (int)threadIdx.x < n_forks && s.nodes[fork.node].column >= 0;
    const auto scan = block_prefix_sum(Queued{kept ? fork.end - fork.begin + kForkCost : 0, kept});
    const Queued through = done + scan.through;
    done = done + scan.total;
    if (kept) s.forks[through.forks - 1] = fork, s.starts[through.forks] = through.cost;
  }
  return done.forks;
}

// One block.
KERNEL(choose_splits, 128, Grower s, int level) {
  const Chosen chosen = split_branches(s, level);
  if (s.queues && chosen.splits)
    for (int tree = threadIdx.x; tree < s.n_trees; tree += blockDim.x) limit_leaves(s, tree);
  __syncthreads();
  const int n_forks = queue_forks(s, chosen.forks);
  if (threadIdx.x == 0) s.counters->n_nodes += 2 * chosen.splits, s.counters->n_forks = n_forks;
}
