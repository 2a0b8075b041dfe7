// Copies the listed columns into rows, for building histograms. A lane holds 8 rows of a column.

// Transposes the 8 x 8 bytes in each lane, by swapping ever smaller blocks.
__device__ inline void transpose_bytes(Whole (&words)[8]) {
  UNROLL for (int stage = 0; stage < 3; ++stage) {
    const int span = 4 >> stage;
    const i64 low = span == 4 ? 0x00000000ffffffffLL : span == 2 ? 0x0000ffff0000ffffLL : 0x00ff00ff00ff00ffLL;
    UNROLL for (int i = 0; i < 8; ++i) {
      if (i & span) continue;
      const Whole swapped = (words[i] >> 8 * span ^ words[i | span]) & low;
      words[i | span] ^= swapped, words[i] ^= swapped << 8 * span;
    }
  }
}

// Byte i of rows[r] = bytes_of(i, r), for r in [begin, end). Only the first n_bytes are written.
template <int kRowBytes, class BytesOf>
__device__ inline void interleave(BytesOf bytes_of, int n_bytes, int begin, int end, u8* rows) {
  constexpr int kWords = kRowBytes / 8;
  for (int task = threadIdx.x; task < (end - begin) / (8 * kLanes) * kWords; task += blockDim.x) {
    const i64 word = task % kWords, row = begin + task / kWords * 8 * kLanes;
    if (word * 8 >= n_bytes) continue;
    Whole words[8];
    UNROLL for (int i = 0; i < 8; ++i) words[i] = bytes_of(word * 8 + i, row);
    transpose_bytes(words);
    i64 ready[8][kLanes];
    memcpy(ready, words, sizeof ready);
    i64* to = (i64*)rows + row * kWords + word;
    UNROLL for (int k = 0; k < kLanes; ++k)
      UNROLL for (int i = 0; i < 8; ++i) to[(8 * k + i) * kWords] = ready[i][k];
  }
}

__device__ inline Whole eight_bins(const Bins& bins, int column, i64 row) {
  return load((const i64*)(bins.by_column + column * bins.stride + row));
}

// One byte of  bin = 1 + sum over the run's columns of (their bin - 1),  or of 0 if they are missing.
// Even and odd rows are summed apart, in fields of 16 bits.
__device__ inline Whole run_bytes(const Bins& bins, int column, int n_bins, i64 row, int byte) {
  constexpr i64 kLow = 0x00ff00ff00ff00ffLL, kOnes = 0x0001000100010001LL;
  Whole bytes{};
  UNROLL for (int odd = 0; odd < 2; ++odd) {
    Whole sum = eight_bins(bins, column, row) >> 8 * odd & kLow;
    const Whole present = (sum + kLow) >> 8 & kOnes;
    for (int i = 1; i * kColumnCuts + 2 < n_bins; ++i)
      sum += (eight_bins(bins, column + i, row) >> 8 * odd & kLow) - present;
    bytes |= (sum >> 8 * byte & kLow) << 8 * odd;
  }
  return bytes;
}

// by_row must start as zeros, which stay after the last column.
KERNEL(gather_columns, 256, Bins bins, Listed listed, int n_lists) {
  for_each_slice(n_lists * listed.n_groups, bins.stride, [&](int index, int begin, int end) {
    const Group group(listed, bins.stride, index / listed.n_groups, index % listed.n_groups);
    const auto narrow = [&](int i, i64 row) {
      return group.columns[i] < 0 ? Whole{} : eight_bins(bins, group.columns[i], row);
    };
    const auto wide = [&](int i, i64 row) {
      const int column = group.columns[i / 2];
      return column < 0 ? Whole{} : run_bytes(bins, column, listed.run_bins[column], row, i % 2);
    };
    if (listed.is_wide) interleave<2 * kGroup>(wide, 2 * group.n_columns, begin, end, group.rows);
    else interleave<kGroup>(narrow, group.n_columns, begin, end, group.rows);
  });
}
