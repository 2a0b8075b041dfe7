// Without wide byte instructions, every walk starts at the root.
#pragma once

template <int kTile> struct HeadStart {
  static constexpr int levels = 0;
  u32 root;

  __device__ HeadStart(const Forest&, const Bins&, Root of_tree, int, int) : root(of_tree.node) {}
  __device__ u32 node(int) const { return root; }
};
