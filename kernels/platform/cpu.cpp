// The CPU build: every kernel, and what Python calls to run them.
#include <omp.h>
#include <pthread.h>

#include "../types.cuh"
#include "cpu.h"
#include "cpu_team.h"
#include "../kernels.cuh"

// Runs launches[first, count) in order, on one team of threads. Returns where it stopped: at
// `count`, or earlier once `seconds` have passed, so that Python can see a Ctrl-C.
EXPORT int run_launches(const Launch* launches, int first, int count, int n_threads, double seconds) {
  Team team(launches, first, count, seconds);
#pragma omp parallel num_threads(n_threads)
  team.work(omp_get_thread_num(), omp_get_num_threads());
  return team.reached();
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

__attribute__((constructor)) static void survive_fork() {
  // Another thread of the parent may be in the middle of a fit.
  pthread_atfork(nullptr, nullptr, [] { memset(piece_locks, 0, sizeof piece_locks); });
  // GNU OpenMP hangs in a forked child unless its threads were released before the fork.
  // LLVM's, which defines KMP_VERSION_MAJOR, sees to that itself.
#ifndef KMP_VERSION_MAJOR
  pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);
#endif
}
