// Turns categories into bins, and sums the gradients of each for its target statistic.

// Where x is among the lookup's keys, or -1.
__device__ inline int find_key(const Lookup& lookup, const double* keys, double x) {
  if (lookup.first_key < 0) {
    const int place = x >= 0 && x < lookup.n_keys ? (int)x : -1;
    return place == x ? place : -1;
  }
  keys += lookup.first_key;
  int place = 0;
  for (int n = lookup.n_keys; n > 1; n -= n / 2) place += keys[place + n / 2] <= x ? n / 2 : 0;
  return keys[place] == x ? place : -1;
}

// XGBoost rounds a code to float32 and drops its fraction. No split names a negative or larger one.
__device__ inline double as_code(double x) { return (float)x >= 0 && (float)x < 0x1p24f ? (int)(float)x : -1; }

// by_column[column + c][first_row + r] = codes[c][the place of table[r][feature] among the keys], or 0
//
// A task is one lookup on a tile of rows, and a tile's lookups follow each other while it is in cache.
KERNEL(bin_categories, 256, Table table, int first_row, Bins bins, const Lookup* lookups, int n_lookups,
       const double* keys, const u8* codes) {
  constexpr int kTile = 512, kAtOnce = 16;  // rows, and the columns that stay in cache with them
  const Share share(0, (i64)divide_up(table.n_rows, kTile) * n_lookups);
  for (i64 task = share.begin; task < share.end; ++task) {
    const Lookup lookup = lookups[task % n_lookups];
    const i64 begin = task / n_lookups * kTile, end = lesser<i64>(begin + kTile, table.n_rows);
    for (i64 first = 0; first < lookup.n_columns; first += kAtOnce)
      for (i64 row = begin + threadIdx.x; row < end; row += blockDim.x) {
        const double x = value_at(table, row, lookup.feature);
        const int place = find_key(lookup, keys, lookup.unnamed ? as_code(x) : x);
        const u8 other = x == x ? lookup.unnamed : 0;
        for (i64 c = first; c < lesser<i64>(first + kAtOnce, lookup.n_columns); ++c)
          bins.by_column[(lookup.column + c) * bins.stride + first_row + row] =
              place < 0 ? other : codes[lookup.first_code + c * lookup.n_keys + place];
      }
  }
}

__device__ inline i64 number_of(const Numbers& numbers, i64 row) {
  int number = 0;
  for (int digit = 0; digit < numbers.n_digits; ++digit)
    number |= numbers.digits[digit * numbers.stride + row] << 8 * digit;
  return number;
}

__device__ inline int fold_of(const Numbers& numbers, i64 row) {
  return below(mix(0, row_number(numbers.row_numbers, row)), kFolds);
}

// largest[0 for g, 1 for h] = the float32 bits of the largest size in any row that has weight
KERNEL(find_largest_pair, 256, const Pair* gh, const float* weights, i64 stride, u64* largest) {
  int g = 0, h = 0;
  for_each_index(stride, [&](i64 row) {
    const int mask = weights[row] > 0 ? 0x7fffffff : 0;
    g = greater(g, gh[row].g & mask), h = greater(h, gh[row].h & mask);
  });
  g = block_max(g), h = block_max(h);
  if (threadIdx.x == 0) max_atomic(largest, g), max_atomic(largest + 1, h);
}

// A float32 in the fixed point where the largest takes 31 bits.
__device__ inline i64 beside_largest(int bits, u64 largest) {
  const double scale = power_of_two<i64>(30 + 127 - (i64)(largest >> 23));
  return to_whole(clamp(__int_as_float(bits) * scale, -0x1p31, 0x1p31));
}

// sums[number of r's category][fold of r][0 for g, 1 for h] += gh[r]. A positive h stays positive.
KERNEL(sum_by_category, 256, Numbers numbers, const Pair* gh, const float* weights, const u64* largest, i64* sums) {
  for_each_index(numbers.stride, [&](i64 row) {
    if (weights[row] == 0) return;
    i64* cell = sums + (number_of(numbers, row) * kFolds + fold_of(numbers, row)) * 2;
    add_atomic(cell, beside_largest(gh[row].g, largest[0]));
    add_atomic(cell + 1, greater<i64>(beside_largest(gh[row].h, largest[1]), gh[row].h > 0));
  });
}

// out[r] = codes[number of r's category][fold of r, or kFolds if r has no weight]. weights may be null.
KERNEL(recode_categories, 256, Numbers numbers, const float* weights, const u8* codes, u8* out) {
  for_each_index(numbers.stride, [&](i64 row) {
    const int fold = weights && weights[row] > 0 ? fold_of(numbers, row) : kFolds;
    out[row] = codes[number_of(numbers, row) * (kFolds + 1) + fold];
  });
}

// The first n_bytes of each line, from source[line][source_step] to target[line][target_step].
KERNEL(copy_bytes, 256, const void* source, void* target, i64 n_bytes, int n_lines, i64 source_step, i64 target_step) {
  const Share share(0, n_lines * n_bytes);
  for (i64 line = share.begin / n_bytes; line * n_bytes < share.end; ++line) {
    const u8* __restrict from = (const u8*)source + line * source_step;
    u8* __restrict to = (u8*)target + line * target_step;
    const i64 end = lesser(share.end - line * n_bytes, n_bytes);
    for (i64 i = greater<i64>(share.begin - line * n_bytes, 0) + threadIdx.x; i < end; i += blockDim.x) to[i] = from[i];
  }
}
