// Trees, as TreeSHAP tours them.
#pragma once

constexpr int kPoints = 4;      // of the quadrature, in one tour; they integrate paths of 8 features
constexpr int kShapTile = 256;  // rows that tour a tree together
constexpr int kRungSize = 5;    // values that a row keeps for each level, and with interactions
constexpr int kPairRungSize = 13;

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
  i64 begin, end;               // in the list of steps, which are 2 * junction to enter, and 1 more to leave
  int first_points, n_points;  // the tour is made once for each of these
};

// Where the sums of a chunk of rows are. An output's trees are dealt into parts, which can run at once.
struct ShapSums {
  i64* cells;  // fixed point; for each output, part and row: one for each feature, or each pair of them
  i64 n_cells;
  int n_rows, n_outputs, n_parts;
};
