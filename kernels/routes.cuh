// Which way a node sends a row.
#pragma once

// Subtracting 1 turns the missing bin, 0, into the highest.
__device__ inline Route route_of(int column, int bin, bool missing_left, int left) {
  return {column, left, 0, (u8)!missing_left, (u8)(bin - !missing_left), false};
}

__device__ inline bool is_right(const Route& route, u8 bin) { return (u8)(bin - route.shift) > route.limit; }

// Knows at compile time which tests a forest has, so that plain trees pay for no others.
template <Test kRarest> struct Router {
  Forest forest;
  Bins bins;

  __device__ bool goes_right(const Route& route, i64 row) const {
    const i64 cell = route.column * bins.stride + row;
    const u8 bin = bins.by_column[cell];
    if (kRarest == kByBin) return is_right(route, bin);
    const u32 right = forest.sets[(u64)(u32)route.detail * kSetWords + bin / 32] >> bin % 32 & 1;
    if (kRarest < kByValue) return right;
    const double x = bins.values[cell];
    const bool above = (x >= forest.thresholds[route.detail]) | ((x != x) & route.shift);
    return (route.is_raw & above) | (!route.is_raw & right);
  }
};

template <class Visit> __device__ inline void with_router(const Forest& forest, const Bins& bins, Visit visit) {
  if (forest.thresholds) visit(Router<kByValue>{forest, bins});
  else if (forest.sets) visit(Router<kBySet>{forest, bins});
  else visit(Router<kByBin>{forest, bins});
}
