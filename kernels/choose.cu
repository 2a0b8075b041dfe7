// Splits each branch whose best candidate gains enough, and writes the nodes.

constexpr int kForkCost = 32;  // starting on a fork costs about as much as moving this many rows

// value = -eta S(G) / (H + lambda), back in real units.
__device__ inline void write_leaf(const Grower& s, const Tree& tree, int node, Sums sums) {
  s.values[node] = tree.eta * (node_weight(sums, tree.rule) * tree.h_scale / tree.g_scale);
  s.nodes[node] = {0, sums.h / tree.h_scale, s.counters->round, tree.output, node, -1, 0, 0};
  s.routes[node] = route_of(0, kBins - 1, true, node);
}

// Where a branch saw no missing values, they will go the way of the column's median.
__device__ inline void write_split(const Grower& s, const Tree& tree, int at, Candidate best, double gain, int left) {
  Node& node = s.nodes[at];
  node.gain = gain * tree.h_scale / tree.g_scale / tree.g_scale;
  node.left = left, node.column = best.column, node.bin = best.bin;
  node.missing_left = best.missing == kMissingUnseen ? s.median_bins[best.column] <= best.bin : best.missing;
  s.routes[at] = route_of(best.column, best.bin, node.missing_left, left);
}

struct Chosen {
  i64 cost;
  int splits, forks;
  __device__ Chosen operator+(Chosen other) const {
    return {cost + other.cost, splits + other.splits, forks + other.forks};
  }
};

// One block. Children are numbered in the order of their parents, so a tree's layout is fixed.
KERNEL(choose_splits, 256, Grower s, int level) {
  Counters& counters = *s.counters;
  const int n_branches = counters.n_branches, first_child = counters.n_nodes;
  Chosen done = {};
  for (int base = 0; base < n_branches; base += blockDim.x) {
    const bool valid = base + (int)threadIdx.x < n_branches;
    const Branch branch = s.branches[valid ? base + threadIdx.x : 0];
    const Tree& tree = s.trees[branch.tree];
    Candidate best = no_candidate();
    for (int i = 0; i < branch.n_candidates; ++i) best = better(best, s.candidates[branch.first_candidate + i]);
    const Sums right = {branch.sums.g - best.left.g, branch.sums.h - best.left.h};
    const double gain = best.score - node_score(branch.sums, tree.rule);
    const bool splits = valid && best.score > 0 && gain >= tree.rule.min_gain;
    const bool forks =
        splits && level + 1 < tree.max_depth && (can_split(best.left, tree.rule) || can_split(right, tree.rule));

    const auto scan = block_prefix_sum(Chosen{forks ? size_of(branch) + kForkCost : 0, splits, forks});
    const Chosen through = done + scan.through;
    done = done + scan.total;
    if (valid && level == 0) write_leaf(s, tree, branch.node, branch.sums);
    if (!splits) continue;
    const int left = first_child + 2 * (through.splits - 1);
    write_split(s, tree, branch.node, best, gain, left);
    write_leaf(s, tree, left, best.left), write_leaf(s, tree, left + 1, right);
    s.roots[branch.tree].depth = level + 1;  // every writer stores the same value
    if (!forks) continue;
    s.forks[through.forks - 1] = {best.left, right, branch.tree, branch.node, branch.slot, branch.begin, branch.end, 0, 0};
    s.starts[through.forks] = through.cost;
  }
  __syncthreads();
  if (threadIdx.x == 0) counters.n_nodes = first_child + 2 * done.splits, counters.n_forks = done.forks;
}

// One block.
KERNEL(end_round, 32, Counters* counters) {
  if (threadIdx.x == 0) ++counters->round;
}
