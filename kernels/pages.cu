// Lets pages of rows take turns in one tree. A page has its own row lists, and keeps each branch's
// range in them. In its turn, `s.bins`, `s.gh` and `s.rows` are the page's, and a level runs
//
//   turn_to_forks -> list_rows or partition_rows -> turn_to_jobs -> gather_columns -> build_histograms

// s.starts = the running sum of cost_of(0 .. count)
template <class CostOf> __device__ inline void add_up_costs(const Grower& s, int count, CostOf cost_of) {
  i64 done = 0;
  for (int base = 0; base < count; base += blockDim.x) {
    const int i = base + threadIdx.x;
    const auto scan = block_prefix_sum<i64>(i < count ? cost_of(i) : 0);
    if (i < count) s.starts[i + 1] = done + scan.through;
    done += scan.total;
  }
}

// Before the page's rows are placed in the level's branches. One block.
KERNEL(turn_to_forks, 256, Grower s, int level, const Range* ranges) {
  if (level == 0) {
    for (int t = threadIdx.x; t < s.n_trees; t += blockDim.x) s.trees[t].listed = {0, 0};
    return;
  }
  add_up_costs(s, s.counters->n_forks, [&](int i) {
    Fork& fork = s.forks[i];
    fork.begin = ranges[fork.branch].begin, fork.end = ranges[fork.branch].end, fork.placed = {0, 0};
    return fork.end - fork.begin + kForkCost;
  });
}

// Lists the roots' rows, as quantise does for a table that is all at hand.
KERNEL(list_rows, 256, Grower s) {
  SHARED(PartitionTile, tile);
  for_each_slice(s.n_trees, s.bins.stride, [&](int t, int begin, int end) {
    list_present(s, t, pairs_of(s, t), begin, lesser(end, s.bins.n_rows), tile);
  });
}

// Before the page's rows are added to histograms. In the level's first pass, they have just been placed. One block.
KERNEL(turn_to_jobs, 256, Grower s, int level, int pass, Range* ranges) {
  for (int i = threadIdx.x; i < (pass ? 0 : s.counters->n_branches); i += blockDim.x)
    ranges[i] = level ? child_range(s.forks[i / 2], i % 2) : root_range(s, i);
  __syncthreads();
  add_up_costs(s, s.counters->n_jobs, [&](int i) {
    Branch& branch = s.branches[s.jobs[i].branch];
    branch.begin = ranges[s.jobs[i].branch].begin, branch.end = ranges[s.jobs[i].branch].end;
    return size_of(branch) + (size_of(branch) ? kJobCost : 1);
  });
}
