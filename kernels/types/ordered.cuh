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
