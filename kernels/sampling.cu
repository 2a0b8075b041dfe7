// Draws each tree's rows and columns. What is not drawn costs no histogram work.

constexpr double kHessianShare = 0.1;  // of h^2 in a row's size
constexpr int kSizeShift = 20;         // from a float32 to its size class

// sqrt(g^2 + 0.1 h^2)
__device__ inline double gradient_size(Pair bits) {
  const double g = __int_as_float(bits.g), h = __int_as_float(bits.h);
  return sqrt(g * g + kHessianShare * h * h);
}

// counts[tree][c] += the rows whose size is in class c. `real` has each output's float32 pairs.
KERNEL(count_sizes, 256, Grower s, const Pair* real, int* counts) {
  SHARED(int[kSizeClasses], own);
  for_each_slice(s.n_trees, s.bins.stride, [&](int t, int begin, int end) {
    for (int i = threadIdx.x; i < kSizeClasses; i += blockDim.x) own[i] = 0;
    __syncthreads();
    const Pair* from = real + s.trees[t].output * s.bins.stride;
    for (int row = begin + threadIdx.x; row < end; row += blockDim.x)
      count_shared(own + (__float_as_int(gradient_size(from[row])) >> kSizeShift & (kSizeClasses - 1)));
    __syncthreads();
    for (int i = threadIdx.x; i < kSizeClasses; i += blockDim.x)
      if (own[i]) add_atomic(counts + t * kSizeClasses + i, own[i]);
  });
}

// Solves  sum of min(1, size / sure_size) = share * rows,  taking each size at the middle of its
// class, and clears the counts. Class 0 holds the rows that don't count.
KERNEL(choose_sure_sizes, 256, Grower s, double share, int* counts) {
  SHARED(int[kSizeClasses], own);
  for (int t = blockIdx.x; t < s.n_trees; t += gridDim.x) {
    int above = 0;
    for (int i = threadIdx.x; i < kSizeClasses; i += blockDim.x)
      own[i] = counts[t * kSizeClasses + i], counts[t * kSizeClasses + i] = 0, above += i ? own[i] : 0;
    above = block_sum(above);
    if (threadIdx.x == 0) {
      const double wanted = share * above;
      double sum_below = 0;
      for (int i = 1; above; ++i) {
        if (!own[i]) continue;
        const double size = __int_as_float((2 * i + 1) << (kSizeShift - 1));
        if (wanted > above && sum_below <= size * (wanted - above)) break;
        sum_below += own[i] * size, above -= own[i];
      }
      s.trees[t].sure_size = wanted > 0 ? sum_below / (wanted - above) : 0;
    }
    __syncthreads();
  }
}

// gh[tree][r] = real[output][r] with probability p, or else 0. The two may be the same memory.
// p is `share`; or by size, min(1, size / sure_size), and a drawn pair is then divided by it.
KERNEL(draw_rows, 256, Grower s, const Pair* real, double share, int by_size) {
  for_each_slice(s.n_trees, s.bins.stride, [&](int t, int begin, int end) {
    const u64 key = key_of(s, t, kDrawRows);
    const double sure_size = s.trees[t].sure_size;
    const Pair* from = real + s.trees[t].output * s.bins.stride;
    const int* numbers = s.row_numbers;
    Pair* to = pairs_of(s, t);
    const auto draw = [&](int row, double p, double factor) {
      const double kept = to_real<i64>(mix(key, row_number(numbers, row)) >> 14) < p * 0x1p50 ? factor : 0;
      const int g = __float_as_int(__int_as_float(from[row].g) * kept);
      const int h = __float_as_int(__int_as_float(from[row].h) * kept);
      to[row].g = g, to[row].h = h;
    };
    if (by_size) for (int row = begin + threadIdx.x; row < end; row += blockDim.x) {
      const double p = lesser(gradient_size(from[row]) / sure_size, 1.0);
      draw(row, p, 1 / p);
    }
    else for (int row = begin + threadIdx.x; row < end; row += blockDim.x) draw(row, share, 1);
  });
}

// Lists the wanted columns of the features that the tree has drawn, then -1 up to `room`. Returns their number.
template <class Wanted>
__device__ inline int list_drawn(const Grower& s, int tree, Wanted wanted, int* list, int room) {
  int count = 0;
  for (int base = 0; base < s.bins.n_columns; base += blockDim.x) {
    const int column = base + threadIdx.x;
    const bool drawn = column < s.bins.n_columns && wanted(column) && tree_allows(s, tree, s.columns[column].feature);
    const auto scan = block_prefix_sum<int>(drawn);
    if (drawn) list[count + scan.through - 1] = column;
    count += scan.total;
  }
  for (int i = count + threadIdx.x; i < room; i += blockDim.x) list[i] = -1;
  return count;
}

// Lists each tree's columns that get histograms.
KERNEL(draw_columns, 256, Grower s) {
  const int n_groups = s.listed.n_groups;
  for (int t = blockIdx.x; t < s.n_trees; t += gridDim.x) {
    int* list = s.listed.columns + (i64)t * n_groups * kGroup;
    const int count = list_drawn(s, t, [&](int column) { return s.listed.run_bins[column]; }, list, n_groups * kGroup);
    __syncthreads();
    for (int group = threadIdx.x; group < n_groups; group += blockDim.x) {
      int most = 1;
      for (int i = group * kGroup; i < lesser(count, (group + 1) * kGroup); ++i)
        most = greater(most, s.listed.run_bins[list[i]]);
      s.listed.group_bins[t * n_groups + group] = most;
    }
  }
}
