// Running float64 sums over a whole array, in an order that depends only on its length.
//
// One thread adds up each chunk: any kernel does that by calling scan_chunks with its own items.
// The chunks' totals are then scanned in the same way, by scan_totals and finish_totals.

constexpr int kLevelBits = 128;

// 2^(128 levels), for levels <= 0.
__device__ inline double level_factor(int levels) { return levels < -3 ? 0 : power_of_two<i64>(levels * kLevelBits); }

__device__ inline Subtotal at_level(Subtotal x, int level) {
  const double factor = level_factor(x.level - level);
  return {x.a * factor, x.b * factor * factor, level, x.restarts};
}

__device__ inline Subtotal operator+(Subtotal before, Subtotal next) {
  if (next.restarts) return next;
  if (before.level < next.level) before = at_level(before, next.level);
  if (next.level < before.level) next = at_level(next, before.level);
  return {before.a + next.a, before.b + next.b, before.level, before.restarts};
}

// Rounds x >= 0 so that any sums of such terms up to `bound` are exact. They then don't depend on where chunks begin,
// or on which worker has a query.
__device__ inline double exactly_summable(double x, double bound) { return (x + 2 * bound) - 2 * bound; }

template <class Item> __device__ inline void scan_chunks(const Scan& scan, Item item) {
  for_each_index(divide_up(scan.length, kScanChunk), [&](int chunk) {
    const int begin = chunk * kScanChunk, end = lesser(begin + kScanChunk, scan.length);
    Subtotal sum{};
    for (int i = begin; i < end; ++i) {
      const Subtotal next = item(i);
      scan.within[i] = sum = i == begin ? next : sum + next;
    }
    scan.chunks[chunk] = sum;
  });
}

// The sum of item i and those before it, back to the latest restart.
__device__ inline Subtotal sum_through(const Scan& scan, int i) {
  const Subtotal within = scan.within[i];
  return i < kScanChunk ? within : scan.chunks[i / kScanChunk - 1] + within;
}

// In both, scan.within is the `chunks` of the scan below.
KERNEL(scan_totals, 256, Scan scan) {
  scan_chunks(scan, [&](int i) { return scan.within[i]; });
}

KERNEL(finish_totals, 256, Scan scan) {
  for_each_index(scan.length, [&](int i) { scan.within[i] = sum_through(scan, i); });
}

// totals[round] = the sum of all items. One block.
KERNEL(keep_total, 32, Scan scan, Subtotal* totals, const Counters* counters) {
  if (threadIdx.x == 0) totals[counters->round] = sum_through(scan, scan.length - 1);
}
