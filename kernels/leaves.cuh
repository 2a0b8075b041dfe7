// max_leaves. A tree still grows a level at a time, so its launches follow its depth and not its
// leaves. After each level it keeps the splits that growing one node at a time would have made first.
// More levels can only push a split later in that order, so one that is cut never comes back.
#pragma once

// A binary heap of the splits that are next in line.
struct SplitQueue {
  const Grower& s;
  int* at;
  int size;

  __device__ bool precedes(int a, int b) const {
    const double lead = s.limits.by_gain ? s.nodes[a].gain - s.nodes[b].gain : 0;
    return lead != 0 ? lead > 0 : a < b;
  }

  // Puts the node in the free place i, or higher.
  __device__ void raise(int node, int i) {
    for (; i && precedes(node, at[(i - 1) / 2]); i = (i - 1) / 2) at[i] = at[(i - 1) / 2];
    at[i] = node;
  }

  __device__ void push_if_split(int node) {
    if (s.nodes[node].column >= 0) raise(node, size++);
  }

  __device__ int pop() {
    const int first = at[0], last = at[--size];
    int i = 0;
    for (int child; (child = 2 * i + 1) < size; i = child) {
      child += child + 1 < size && precedes(at[child + 1], at[child]);
      at[i] = at[child];
    }
    if (size) raise(last, i);
    return first;
  }
};

__device__ inline void make_leaf(const Grower& s, int at) {
  Node& node = s.nodes[at];
  node.gain = 0, node.left = at, node.column = -1, node.bin = node.missing_left = 0;
  s.forest.routes[at] = route_of(0, kBins - 1, true, at);
}

__device__ inline void limit_leaves(const Grower& s, int tree) {
  SplitQueue queue = {s, s.queues + tree * (3LL * s.limits.max_splits + 2), 0};
  queue.push_if_split(s.roots[tree].node);
  for (int kept = 0; kept < s.limits.max_splits && queue.size; ++kept) {
    const int left = s.nodes[queue.pop()].left;
    queue.push_if_split(left), queue.push_if_split(left + 1);
  }
  while (queue.size) {  // the rest are cut, with all below them, in any order
    const int node = queue.at[--queue.size], left = s.nodes[node].left;
    make_leaf(s, node);
    for (int child = left; child <= left + 1; ++child) {
      s.nodes[child].tree = -1;
      if (s.nodes[child].column >= 0) queue.at[queue.size++] = child;
    }
  }
}
