// The step of a radix sort that knows the target, for one CPU thread. See cuda_rank.cuh.
#pragma once

constexpr int kSortItems = 1;

inline int sort_item(int) { return 0; }
inline void claim_in_order(int* next, const int (&digits)[1], int (&slots)[1]) { slots[0] = next[digits[0]]++; }
