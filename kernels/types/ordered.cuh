// Sorting, and the losses and metrics that depend on the order of rows.
#pragma once

constexpr int kDigitBits = 8;
constexpr int kDigits = 256;

// Equally long arrays of (key, payload) pairs to sort. Each is cut into n_tiles tiles.
struct Sorter {
  u64* keys;  // [array][stride], like the next three
  u64* spare_keys;
  int* payloads;
  int* spare_payloads;
  u64* varying;  // [array][tile] the bits in which some key differs from the array's first
  int* counts;   // [array][digit][tile + 1]
  i64 stride;
  int length, n_arrays, n_tiles;
};

constexpr int kScanChunk = 32;    // items that one thread adds up in a row
constexpr int kQueryTile = 256;   // rows of a query that one block works on
constexpr int kShortQuery = 512;  // a query with no more rows is ranked without the radix sort

// Two running sums, a * 2^(128 level) and b * 2^(256 level). The level keeps e^margin in range.
struct Subtotal {
  double a, b;
  int level, restarts;  // `restarts`: what came before doesn't count
};

// Running sums over an array, in two parts; read them with sum_through().
struct Scan {
  Subtotal* within;  // [item] since the start of its chunk
  Subtotal* chunks;  // [chunk] through its end
  int length;
};

// The rows that have weight, query by query. A *place* is an index into `rows`, or into an *order*:
// the same list, with each query's rows sorted by falling score. Ties stay in the table's order.
struct Queries {
  const int* rows;
  const int* query_at;  // [place]
  const int* starts;    // [query], and the end of the last
  int length, n_queries;
};

// The first and last place of a run of equal scores.
struct Ties {
  int first, last;
};

enum Measure { kDiscountedGain, kAveragePrecision, kPrecision, kPairCount };
enum Positive { kByLabel, kOneClass, kOneGrade };

// What LambdaMART works on. The arrays from `margins` on are by place, in the model's order.
struct Lambdas {
  Queries queries;
  const int* order;
  const double* scales;  // [query] fixed point = real * scale
  const double* ideals;  // [query] what the measure is divided by
  double* margins;
  double* powers;  // e^(margin - the query's highest)
  double* gains;
  double* falls;  // swapping two rows changes the measure by the difference of these ...
  double* rises;  // ... or of these, if the more relevant row was the lower
  i64* sums;      // [place][g, h, the sum of |g| over its pairs]
  int measure, n_pairs, by_gap;
};

// What Cox's loss works on. Places are in order of falling time.
struct Survival {
  const int* order;
  const Ties* ties;
  const double* weights;  // [place], negative if censored
  Subtotal* risks;         // [place] weight * e^margin
  Scan at_risk;           // of those
};
