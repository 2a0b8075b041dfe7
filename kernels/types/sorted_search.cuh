// The search for splits among sorted rows.
#pragma once

// One row in one column's sorted list.
struct alignas(8) Entry {
  int place;  // of the row, in its level's rows_of()
  int key;    // orders as the value does, and is equal where no split may come between. 0 is missing
};

// What a stretch of a list adds up to. A gap is where the key rises, so the first one ends the missing values.
struct Passed {
  i64 g, h;
  i64 g_missing, h_missing;  // before the first gap
  i64 h_at_gap;              // before the last
  int gaps;
};

// Everything that the search touches, besides the Grower. A slot holds one of a tree's columns.
struct SortedSearch {
  const Entry* order;     // [column][stride]: all rows, sorted once. Here a place is the row itself
  const int* n_distinct;  // [column]
  int* columns;           // [tree][slot], ascending, then -1
  Entry* lists;           // [side][slot][tree][stride]; a branch owns the same range as in rows_of()
  int* places;            // [tree][stride] of each row
  int* moved;             // from a row's place in the level before to its place in this one
  Pair* gh;               // by place
  i64* parent_starts;     // running cost of dividing one list of each parent
  i64* branch_starts;     // running cost of searching one list of each branch
  int* tail_lefts;        // [block] for the next block, where that goes on with the same list
  Passed* tails;          // likewise
  double* cuts;           // [tree][slot][n_buckets] the threshold above each bucket; approx only
  Candidate* found;       // [branch + block]
  int n_slots, n_buckets;
};
