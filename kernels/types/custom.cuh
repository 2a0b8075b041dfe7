// What the kernels learn of a custom objective's g and h.
#pragma once

enum Finding { kSlope, kPull, kRootDistance };

// For one output, in one round. It starts as zeros.
struct Findings {
  i64 n_bad;     // rows whose g or h is no finite float32
  u64 last_bad;  // stride minus the first of them
  i64 n_flat;    // rows with h <= 0, leaving out those with g = h = 0
  i64 n_active;  // rows with h > 0, once h has its floor
  i64 log_sum;   // of the high 32 bits of their unweighted h
  Tally slope, pull;    // the sums of g and of |g|
  Tally root_distance;  // of weight * sqrt |z - y|
};
