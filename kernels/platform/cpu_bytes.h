// What a processor with wide byte instructions does faster than row by row.
#pragma once

constexpr int kByteLanes = 8 * kLanes;
typedef u8 Bytes __attribute__((vector_size(kByteLanes)));

// table[index] in each lane, for an index below 16.
inline Bytes look_up(const void* table, Bytes index) {
  const __m128i sixteen = read_lanes<__m128i>(table);
#ifdef __AVX512F__
  return (Bytes)_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(-1, sixteen), (__m512i)index);
#else
  return (Bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(sixteen), (__m256i)index);
#endif
}

inline auto in_set(const u32* set, Bytes bins) {
  constexpr u8 kBits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const Bytes index = bins >> 3 & 15, byte = bins < 128 ? look_up(set, index) : look_up(set + 4, index);
  return (byte & look_up(kBits, bins & 15)) != 0;
}

// Takes up to kTile rows through a tree's first splits. Each split is put to all the rows, which
// costs less than following their own paths while there are fewer splits than about two for each lane.
template <int kTile> struct HeadStart {
  static constexpr int kSplits = 2 * kByteLanes - 1, kTogether = 4, kLeastRows = 192;

  u32 nodes[2 * kSplits + 1];  // in level order, so the k-th split has children 2k + 1 and 2k + 2
  u8 splits[kSplits + 1];      // places in `nodes`
  u8 reached[kTile];           // likewise
  int levels = 0;              // that every row has gone down
  int n_splits = 0;

  HeadStart(const Forest& forest, const Bins& bins, Root root, int begin, int end) {
    nodes[0] = root.node;
    if (end - begin < kLeastRows || forest.thresholds) return;
    list_splits(forest.routes, root.depth);
    for (int row = begin; row < end;)
      row += row + kTogether * kByteLanes <= end ? sweep<kTogether>(forest, bins, row, reached + row - begin)
                                                 : sweep<1>(forest, bins, row, reached + row - begin);
  }

  u32 node(int row) const { return nodes[levels ? reached[row] : 0]; }

  void list_splits(const Route* routes, int depth) {
    for (int at = 0; levels < depth; ++levels) {
      const int before = n_splits;
      for (const int end = 2 * before + 1; at < end; ++at) {
        const u32 left = routes[nodes[at]].left, is_split = left != nodes[at];
        if (n_splits == kSplits) {
          if (!is_split) continue;
          n_splits = before;
          return;
        }
        splits[n_splits] = at, nodes[2 * n_splits + 1] = left, nodes[2 * n_splits + 2] = left + 1;
        n_splits += is_split;
      }
    }
  }

  template <int kCount> int sweep(const Forest& forest, const Bins& bins, int first_row, u8* out) const {
    Bytes at[kCount] = {};
    for (int k = 0; k < n_splits; ++k) {
      const Route& route = forest.routes[nodes[splits[k]]];
      const u8* column = bins.by_column + route.column * bins.stride + first_row;
      const Bytes left = Bytes{} + (u8)(2 * k + 1), right = left + 1;
      const auto step = [&](auto goes_right) {
        UNROLL for (int i = 0; i < kCount; ++i) {
          const Bytes next = goes_right(read_lanes<Bytes>(column + i * kByteLanes)) ? right : left;
          at[i] = at[i] == splits[k] ? next : at[i];
        }
      };
      if (forest.sets) step([&](Bytes x) { return in_set(forest.sets + (i64)route.detail * kSetWords, x); });
      else step([&](Bytes x) { return x - route.shift > route.limit; });
    }
    memcpy(out, at, sizeof at);
    return sizeof at;
  }
};
