// The step of a radix sort that knows the target: a stable `slot = next[digit]++` for a whole block.
#pragma once

constexpr int kSortItems = 6;  // that a thread holds at once
constexpr int kSortWarps = 8;  // the most in a block

// Which of the block's items is this thread's k-th. A warp's items are consecutive.
__device__ inline int sort_item(int k) { return (threadIdx.x / kWarp * kSortItems + k) * kWarp + threadIdx.x % kWarp; }

// `next` is shared. An item that doesn't exist has the digit kDigits. Every thread must call this.
__device__ inline void claim_in_order(int* next, const int (&digits)[kSortItems], int (&slots)[kSortItems]) {
  SHARED(int[kSortWarps][kDigits + 1], counts);
  const int warp = threadIdx.x / kWarp, place = threadIdx.x % kWarp, n_warps = blockDim.x / kWarp;
  for (int digit = threadIdx.x; digit <= kDigits; digit += blockDim.x)
    for (int w = 0; w < n_warps; ++w) counts[w][digit] = 0;
  __syncthreads();
  UNROLL for (int k = 0; k < kSortItems; ++k) {
    const u32 peers = __match_any_sync(~0u, digits[k]);
    const int leader = __ffs(peers) - 1;
    const int first = place == leader ? atomicAdd(&counts[warp][digits[k]], __popc(peers)) : 0;
    slots[k] = __shfl_sync(~0u, first, leader) + __popc(peers & ((1u << place) - 1));
  }
  __syncthreads();
  for (int digit = threadIdx.x; digit < kDigits; digit += blockDim.x)
    for (int w = 0; w < n_warps; ++w) {
      const int count = counts[w][digit];
      counts[w][digit] = next[digit], next[digit] += count;
    }
  __syncthreads();
  UNROLL for (int k = 0; k < kSortItems; ++k) slots[k] += counts[warp][digits[k]];
  __syncthreads();
}
