// A stable radix sort, lowest digit first: find_varying_bits, then for each pass
// count_digits, sum_digits and move_by_digit. Passes that an array doesn't need return at once.

// Keys in the order of the values, with -0 equal to 0. Negating rather than inverting keeps a short
// mantissa's zeros, which the sort then skips.
__device__ inline u64 sort_key(double x) {
  const u64 size = bits_of(magnitude(x));
  return (1ULL << 63) + (bits_of(x) < 0 ? -size : size);
}

// One pass over one tile. Its digit starts at the lowest varying bit that earlier passes left.
struct SortPass {
  int array, tile, begin, end, shift = 0;
  bool sorts, returns;  // `returns`: the array is sorted, but lies in the spare buffers
  const u64* keys;
  int* counts;

  __device__ SortPass(const Sorter& s, int task, int turn) : array(task / s.n_tiles), tile(task % s.n_tiles) {
    begin = (i64)s.length * tile / s.n_tiles, end = (i64)s.length * (tile + 1) / s.n_tiles;
    keys = (turn % 2 ? s.spare_keys : s.keys) + array * s.stride;
    counts = s.counts + (i64)array * kDigits * (s.n_tiles + 1);
  }

  // Every thread must call this.
  __device__ void choose_digit(const Sorter& s, int turn) {
    u64 left = 0;
    for (int i = threadIdx.x; i < s.n_tiles; i += blockDim.x) left |= s.varying[(i64)array * s.n_tiles + i];
    left = block_union(left);
    int n_passes = 0;
    for (; left && n_passes <= turn; ++n_passes) {
      shift = 63 - __clzll(left & -left);
      left &= ~((kDigits - 1ULL) << shift);
    }
    sorts = n_passes > turn, returns = n_passes == turn && turn % 2;
  }

  __device__ int digit(u64 key) const { return key >> shift & (kDigits - 1); }
  __device__ static u64 block_union(u64 bits) { return block_scan(bits, [](u64 a, u64 b) { return a | b; }).total; }
};

template <class Visit> __device__ inline void for_each_sort_tile(const Sorter& s, int turn, Visit visit) {
  const Share share(0, s.n_arrays * s.n_tiles);
  for (int task = share.begin; task < share.end; ++task) visit(SortPass(s, task, turn));
}

KERNEL(find_varying_bits, 256, Sorter s) {
  for_each_sort_tile(s, 0, [&](SortPass p) {
    u64 bits = 0;
    for (int i = p.begin + threadIdx.x; i < p.end; i += blockDim.x) bits |= p.keys[i] ^ p.keys[0];
    bits = p.block_union(bits);
    if (threadIdx.x == 0) s.varying[(i64)p.array * s.n_tiles + p.tile] = bits;
  });
}

// counts[array][digit][tile + 1] = the tile's keys with that digit
KERNEL(count_digits, 256, Sorter s, int turn) {
  SHARED(int[kDigits], counts);
  for_each_sort_tile(s, turn, [&](SortPass p) {
    p.choose_digit(s, turn);
    for (int digit = threadIdx.x; digit < kDigits; digit += blockDim.x) counts[digit] = 0;
    __syncthreads();
    if (p.sorts)
      for (int i = p.begin + threadIdx.x; i < p.end; i += blockDim.x) count_shared(counts + p.digit(p.keys[i]));
    __syncthreads();
    for (int digit = threadIdx.x; digit < kDigits; digit += blockDim.x)
      p.counts[digit * (s.n_tiles + 1) + p.tile + 1] = counts[digit];
  });
}

// Turns those into running sums over the tiles. counts[array][digit][0] stays 0.
KERNEL(sum_digits, 32, Sorter s) {
  const Share share(0, (i64)s.n_arrays * kDigits);
  for (i64 task = share.begin; task < share.end; ++task) {
    int* counts = s.counts + task * (s.n_tiles + 1) + 1;
    for (int base = 0, before = 0; base < s.n_tiles; base += blockDim.x) {
      const int tile = base + threadIdx.x;
      const auto sums = block_prefix_sum(tile < s.n_tiles ? counts[tile] : 0);
      if (tile < s.n_tiles) counts[tile] = before + sums.through;
      before += sums.total;
    }
  }
}

// next[digit] = where the tile's first key with that digit goes
__device__ inline void find_first_slots(const SortPass& p, int n_tiles, int* next) {
  for (int base = 0, lower = 0; base < kDigits; base += blockDim.x) {
    const int digit = base + threadIdx.x;
    const int* counts = p.counts + lesser(digit, kDigits - 1) * (n_tiles + 1);
    const int count = digit < kDigits ? counts[n_tiles] : 0;
    const auto sums = block_prefix_sum(count);
    if (digit < kDigits) next[digit] = lower + sums.through - count + counts[p.tile];
    lower += sums.total;
  }
}

KERNEL(move_by_digit, 256, Sorter s, int turn) {
  SHARED(int[kDigits + 1], next);
  for_each_sort_tile(s, turn, [&](SortPass p) {
    p.choose_digit(s, turn);
    const int* __restrict payloads = (turn % 2 ? s.spare_payloads : s.payloads) + p.array * s.stride;
    int* __restrict to_payloads = (turn % 2 ? s.payloads : s.spare_payloads) + p.array * s.stride;
    u64* __restrict to_keys = (turn % 2 ? s.keys : s.spare_keys) + p.array * s.stride;
    if (p.returns)
      for (int i = p.begin + threadIdx.x; i < p.end; i += blockDim.x)
        to_keys[i] = p.keys[i], to_payloads[i] = payloads[i];
    if (!p.sorts) return;

    find_first_slots(p, s.n_tiles, next);
    for (i64 base = p.begin; base < p.end; base += blockDim.x * kSortItems) {
      u64 keys[kSortItems];
      int digits[kSortItems], slots[kSortItems];
      UNROLL for (int k = 0; k < kSortItems; ++k) {
        const bool exists = base + sort_item(k) < p.end;
        keys[k] = exists ? p.keys[base + sort_item(k)] : 0;
        digits[k] = exists ? p.digit(keys[k]) : kDigits;
      }
      claim_in_order(next, digits, slots);
      UNROLL for (int k = 0; k < kSortItems; ++k)
        if (digits[k] < kDigits) to_keys[slots[k]] = keys[k], to_payloads[slots[k]] = payloads[base + sort_item(k)];
    }
  });
}
