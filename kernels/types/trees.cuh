// Trees, as the kernels walk them.
#pragma once

constexpr int kSetWords = 8;  // a set has one bit for each bin

// How a node sends a row on. A leaf leads to itself. Other rows go right if
//
//   u8(bin - shift) > limit                                     in a forest without sets
//   the bin is in sets[detail]                                  in one with sets
//   value >= thresholds[detail], or it is NaN and shift is 1    if the node is raw
struct alignas(16) Route {
  int column, left;  // the right child is left + 1
  int detail;
  u8 shift, limit, is_raw;
};

// Where a walk down a tree starts, and how many steps reach its deepest leaf.
struct Root {
  int node, depth;
};

struct Forest {
  Route* routes;
  double* values;      // beside routes: what each node adds to the margin as a leaf
  u32* sets;           // [detail][kSetWords]; set 0 is empty. Null if no node has a set or is raw
  double* thresholds;  // [detail]; null if no node is raw
};
