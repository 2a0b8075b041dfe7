// The CPU build: every kernel, and the loop that deals their blocks to OpenMP threads.
#include <omp.h>
#include <pthread.h>

#include "../types.cuh"
#include "cpu.h"
#include "../kernels.cuh"

// Runs launches[first, count) in order, on one team of threads. Returns where it stopped: at
// `count`, or earlier once `seconds` have passed, so that Python can see a Ctrl-C.
EXPORT int run_launches(const Launch* launches, int first, int count, int n_threads, double seconds) {
  const double deadline = omp_get_wtime() + seconds;
  int stop = count;
#pragma omp parallel num_threads(n_threads)
  for (int i = first; i < __atomic_load_n(&stop, __ATOMIC_RELAXED); ++i) {
    const Launch& launch = launches[i];
    gridDim.x = launch.blocks;
#pragma omp for schedule(static, 1) nowait
    for (int block = 0; block < launch.blocks; ++block) blockIdx.x = block, launch.entry(launch.record);
    if (omp_get_thread_num() == 0 && omp_get_wtime() > deadline) __atomic_store_n(&stop, i + 1, __ATOMIC_RELAXED);
#pragma omp barrier
  }
  return stop;
}

EXPORT int max_threads() { return omp_get_max_threads(); }

// The widest build that this processor runs: 0 baseline, 1 avx2, 2 avx512.
EXPORT int widest_build() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return 0;
  return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"));
#else
  return 0;
#endif
}

// GNU OpenMP hangs in a forked child unless its threads were released before the fork.
__attribute__((constructor)) static void survive_fork() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);
}
