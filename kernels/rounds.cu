// What changes from one round to the next, without a wait by the host.

// One block.
KERNEL(end_round, 32, Counters* counters) {
  if (threadIdx.x == 0) ++counters->round;
}

// One block.
KERNEL(set_eta, 32, Tree* trees, int n, double eta) {
  for (int t = threadIdx.x; t < n; t += blockDim.x) trees[t].eta = eta;
}
