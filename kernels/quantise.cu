// Turns g and h into fixed point, so that their sums don't depend on the order of the rows.

constexpr int kTypicalBits = 18;     // a typical |g| or h becomes about 2^18 ...
constexpr int kFewRows = 4096;       // ... or more, if fewer rows than this leave room in the sums
constexpr double kGainFloor = 1e-6;  // of a typical row's g^2 / h; a lower gain is rounding noise
constexpr int kCountCopies = 4;      // neighbouring rows count apart, so as not to wait on each other

// exponents[t][0 for g, 1 for h][e] += the rows of tree t whose float32 exponent field is e
KERNEL(count_exponents, 256, const Pair* gh, i64 stride, int n_trees, int* exponents) {
  SHARED(int[2 * kExponents][kCountCopies], counts);
  for_each_slice(n_trees, stride, [&](int t, int begin, int end) {
    for (int i = threadIdx.x; i < 2 * kExponents; i += blockDim.x)
      for (int& count : counts[i]) count = 0;
    __syncthreads();
    for (i64 row = begin + threadIdx.x * kCountCopies; row < end; row += blockDim.x * kCountCopies)
      UNROLL for (int copy = 0; copy < kCountCopies; ++copy) {
        const Pair bits = gh[t * stride + row + copy];
        count_shared(&counts[bits.g >> 23 & 255][copy]);
        count_shared(&counts[kExponents + (bits.h >> 23 & 255)][copy]);
      }
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * kExponents; i += blockDim.x) {
      int total = 0;
      for (int count : counts[i]) total += count;
      if (total) add_atomic(exponents + t * 2 * kExponents + i, total);
    }
  });
}

struct Scale {
  double factor;   // a power of two
  double typical;  // the trimmed mean size, after scaling
  int n_rows;      // whose value is not 0
  bool finite;
};

// The largest value must fit 31 bits. Within that, the mean size decides, and it leaves out the
// few largest rows, so that an outlier doesn't blur the rest. Zeros don't count.
__device__ inline Scale choose_scale(const int* counts) {
  int top = 0, n = 0;
  for (int e = 1 + threadIdx.x; e < kExponents; e += blockDim.x) top = counts[e] ? e : top, n += counts[e];
  top = block_max(top), n = block_sum(n);

  const int trimmed = lesser(8 + n / 8192, n / 4);
  i64 sum = 0;  // at the scale that puts the top exponent at bit 30
  int higher = 0;
  for (int base = 0; base <= 30; base += blockDim.x) {
    const int below = base + threadIdx.x, count = below <= 30 && below < top ? counts[top - below] : 0;
    const auto seen = block_prefix_sum(count);
    if (count) sum += (i64)clamp(higher + seen.through - trimmed, 0, count) << (30 - below);
    higher += seen.total;
  }
  sum = block_sum(sum);

  const int excess = greater(0, 63 - __clzll(sum / greater(n, kFewRows)) - kTypicalBits);
  const double typical = (sum >> excess) / greater(n, 1);
  return {power_of_two<i64>(30 - (top - 127) - excess), greater(typical, 1.0), n, top < kExponents - 1};
}

// Starts each tree of the round: picks its scales, restates its regularisation in those units, and
// clears the counts for the next round.
KERNEL(choose_scales, 256, Grower s, int* exponents) {
  for (int t = blockIdx.x; t < s.n_trees; t += gridDim.x) {
    Tree& tree = s.trees[t];
    int* counts = exponents + t * 2 * kExponents;
    const Scale g = choose_scale(counts), h = choose_scale(counts + kExponents);
    for (int i = threadIdx.x; i < 2 * kExponents; i += blockDim.x) counts[i] = 0;
    if (threadIdx.x) continue;
    tree.g_scale = g.factor, tree.h_scale = h.factor;
    tree.g = tree.h = tree.squares = 0;
    tree.n_rows = h.n_rows;
    tree.listed = {h.n_rows == s.n_all_rows ? s.bins.n_rows : 0, 0};
    const double largest = tree.max_delta_step > 0 ? tree.max_delta_step * g.factor / h.factor : infinity();
    tree.bounds = {-largest, largest};
    tree.rule = {
        tree.reg_lambda * h.factor,
        tree.reg_alpha * g.factor,
        greater(tree.min_child_weight * h.factor, 1.0),
        greater(tree.gamma * g.factor * g.factor / h.factor, kGainFloor * g.typical * g.typical / h.typical),
    };
    if (!g.finite || !h.finite) tree.rule.min_h = infinity(), add_atomic(&s.counters->overflowed, 1);
  }
}

// Adds those of rows [begin, end) that have a g or an h to the tree's list.
__device__ inline void list_present(const Grower& s, int t, const Pair* gh, int begin, int end, PartitionTile& tile) {
  const auto is_out = [&](int i) { return (gh[begin + i].g | gh[begin + i].h) == 0; };
  for (; begin < end; begin += kPartitionTile)
    tile.place(lesser(kPartitionTile, end - begin), [&](int i) { return begin + i; }, is_out,
               rows_of(s, 0) + t * s.bins.stride, 0, s.bins.stride, s.trees[t].listed);
}

// gh = round(gh * scale), except that a positive h stays positive. Also sums the roots' rows, and
// lists those with a g or an h.
KERNEL(quantise, 256, Grower s) {
  SHARED(PartitionTile, tile);
  for_each_slice(s.n_trees, s.bins.stride, [&](int t, int begin, int end) {
    Tree& tree = s.trees[t];
    const double g_scale = tree.g_scale, h_scale = tree.h_scale;
    Pair* __restrict gh = pairs_of(s, t);
    i64 g_sum = 0, h_sum = 0, squares = 0;
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x) {
      const Pair bits = gh[row];
      const int g = bits_of(__int_as_float(bits.g) * g_scale + kRounder);
      const int h = greater<int>(bits_of(__int_as_float(bits.h) * h_scale + kRounder), bits.h > 0);
      gh[row].g = g, gh[row].h = h;
      g_sum += g, h_sum += h, squares += (i64)g * g >> 32;
    }
    g_sum = block_sum(g_sum), h_sum = block_sum(h_sum), squares = block_sum(squares);
    if (threadIdx.x == 0) add_atomic(&tree.g, g_sum), add_atomic(&tree.h, h_sum), add_atomic(&tree.squares, squares);

    if (!s.rows) return;
    int* rows = rows_of(s, 0) + t * s.bins.stride;
    if (tree.n_rows == s.n_all_rows)
      for (int row = begin + threadIdx.x; row < end; row += blockDim.x) rows[row] = row;
    else list_present(s, t, gh, begin, end, tile);
  });
}
