// Trees, as the kernels walk them.
#pragma once

// A node for walking binned rows: go right if u8(bin - shift) > limit. A leaf leads to itself.
struct alignas(16) Route {
  i64 column;
  int left;  // the right child is left + 1
  u8 shift, limit;
};

// Where a walk down a tree starts, and how many steps reach its deepest leaf.
struct Root {
  int node, depth;
};
