// What the kernels learn of a custom objective's g and h.
#pragma once

// For one output, in one round. It starts as zeros.
struct Findings {
  i64 n_bad;            // rows whose g or h is no finite float32
  u64 last_bad;         // stride minus the first of them
  i64 n_curved;         // rows with h > 0
  i64 n_flat;           // the others, leaving out those with g = h = 0
  i64 n_away;           // rows whose g points away from their label
  i64 n_logs, log_sum;  // of the high 32 bits of each positive, unweighted h, once it has its floor
  Tally slope, pull;    // the sums of g and of |g|
  Tally curved, flat;   // of g^2 / weight, over either kind of row
};
