// Kernels with planted faults, which show what the lockstep build notices.
// Each is right when `faulty` is 0, and then leaves out[t] = t for its 64 threads.
#include "types.cuh"

#include "exports.h"

#include "platform/cuda.cuh"

constexpr int kThreads = 64;

KERNEL(missing_barrier, kThreads, int* out, int faulty) {
  SHARED(int[kThreads], mirrored);
  mirrored[threadIdx.x] = 0;
  __syncthreads();
  mirrored[kThreads - 1 - threadIdx.x] = kThreads - 1 - threadIdx.x;
  if (!faulty) __syncthreads();
  out[threadIdx.x] = mirrored[threadIdx.x];
}

// Lanes of one warp need not run in step either.
KERNEL(missing_barrier_in_warp, kThreads, int* out, int faulty) {
  SHARED(int[kThreads], swapped);
  swapped[threadIdx.x] = 0;
  __syncthreads();
  swapped[threadIdx.x ^ 1] = threadIdx.x ^ 1;
  if (!faulty) __syncthreads();
  out[threadIdx.x] = swapped[threadIdx.x];
}

// The faulty form counts on finding what the last block left.
inline void use_cleared(int* words, int* out, int faulty) {
  if (!faulty) words[threadIdx.x] = 0;
  out[threadIdx.x] = words[threadIdx.x] + threadIdx.x;
  words[threadIdx.x] = 0;
}

KERNEL(unset_static_shared, kThreads, int* out, int faulty) {
  SHARED(int[kThreads], words);
  use_cleared(words, out, faulty);
}

KERNEL(unset_dynamic_shared, kThreads, int* out, int faulty) { use_cleared(dynamic_shared(), out, faulty); }

// The faulty form takes two atomics in a row for one.
KERNEL(interrupted_atomics, kThreads, int* out, int faulty) {
  SHARED(int, count);
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  int gaps = 0;
  for (int i = 0; i < 16; ++i) {
    const int first = atomicAdd(&count, faulty ? 1 : 2), second = faulty ? atomicAdd(&count, 1) : first + 1;
    gaps += second - first - 1;
  }
  out[threadIdx.x] = threadIdx.x + gaps;
}

KERNEL(return_before_barrier, kThreads, int* out, int faulty) {
  out[threadIdx.x] = threadIdx.x;
  if (faulty && threadIdx.x == 7) return;
  __syncthreads();
}

KERNEL(two_barriers, kThreads, int* out, int faulty) {
  out[threadIdx.x] = threadIdx.x;
  if (faulty && threadIdx.x < kWarp) __syncthreads();
  else __syncthreads();
}

KERNEL(partial_shuffle, kThreads, int* out, int faulty) {
  if (!faulty || threadIdx.x != 33) out[threadIdx.x] = __shfl_sync(~0u, threadIdx.x, threadIdx.x);
  __syncthreads();
}

KERNEL(two_warp_operations, kThreads, int* out, int faulty) {
  if (faulty && threadIdx.x % 2) __ballot_sync(~0u, true);
  else out[threadIdx.x] = __shfl_sync(~0u, threadIdx.x, threadIdx.x);
}

// The faulty form is only slow: two lanes share each bank.
KERNEL(bank_conflict, kThreads, int* out, int faulty) {
  int* word = dynamic_shared() + (threadIdx.x << faulty);
  *word = threadIdx.x;
  out[threadIdx.x] = atomicAdd(word, 1);
}
