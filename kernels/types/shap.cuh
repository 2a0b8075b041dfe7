// Trees, as TreeSHAP tours them.
#pragma once

constexpr int kPoints = 4;         // of the quadrature in one tour, which is enough for paths of 8 features
constexpr int kShapTile = 256;     // rows that tour a tree together
constexpr int kRungSize = 5;       // values that a row keeps for each level
constexpr int kPairRungSize = 13;  // likewise, for interactions

// A split. Side 0 is left, and side 1 right.
struct Junction {
  double left_share, right_share;  // of its cover
  double left_value, right_value;  // of a child that is a leaf; 1 for a split
  double before;                   // the product of the shares taken above it at splits of its feature
  int node;                        // its place among the routes
  int feature;                     // counted among those that the forest uses
  int parent;                      // -1 for a root
  int level;                       // 1 for a root
  int earlier_level;               // of the nearest split above it on its feature; 0 if there is none
  u8 earlier_side;                 // of that split, which leads here
  u8 side;                         // of its parent; 1 for a root
  u8 left_is_split;
};

// A depth-first tour of a tree enters each split, and later leaves it.
struct Tour {
  int begin, end;        // among the steps
  int points, n_points;  // the tour is made once for each of these `Points`
};

struct Tours {
  const Junction* splits;
  const Tour* trees;
  const int* steps;  // 2 * split to enter it, and 1 more to leave
  const double* points;
  double* rungs;  // room for each block's tile of rows
  int n_trees, n_levels;
};

// Trees are dealt into hands, which can run at once. Hand k has trees of output k % n_outputs.
struct ShapSums {
  i64* cells;  // for each hand and row: one for each used feature, or each pair of them
  i64 n_cells;
  const double* units;  // what each output's count in
  int n_rows, n_outputs, n_hands;
};
