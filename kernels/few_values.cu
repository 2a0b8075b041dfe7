// The sorted methods search a column with few values by histogram, since each of its bins holds just one value.
// That finds the same split, and only the threshold is still to be placed.

// Thresholds are finite, so infinity ties with the largest number.
__device__ inline double finite_value(double x) {
  constexpr double kLargest = 1.7976931348623157e308;
  return clamp(x, -kLargest, kLargest);
}

// The next float32 above x, which is not +infinity.
__device__ inline float float_above(float x) {
  const int bits = __float_as_int(x + 0.0f);
  return __int_as_float(bits + (bits < 0 ? -1 : 1));
}

// The least float64 that rounds to the float32 t.
__device__ inline double boundary_of(float t) {
  const double tie = (greater<double>(-float_above(-t), -0x1p128) + lesser<double>(t, 0x1p128)) / 2;
  return (float)tie == t ? tie : from_bits(bits_of(tie) + (tie < 0 ? -1 : 1));
}

// A threshold with below < threshold <= above. The twin of `midway` in data/rounding.py, which says why it is the
// boundary nearest to the midpoint, unless the gap has none, or the midpoint is a small float32 that may stay.
__device__ inline double midway(double below, double above, bool keep_round) {
  const double half = below / 2 + above / 2, middle = (half > below ? half : above) + 0.0;  // which turns -0.0 into 0.0
  const float low = (float)below, nearest = (float)middle, high = (float)above;
  if (low == high || (keep_round && nearest == middle && magnitude(middle) < 0x1p23)) return middle;
  return boundary_of(nearest == low || (nearest < middle && nearest != high) ? float_above(nearest) : nearest);
}

// bin_values[c][bin] = the value of any one of the bin's rows. Then, launched again with `is_mixed`:
// is_mixed[c] = 1 if some row has another.
KERNEL(note_bin_values, 256, Bins bins, double* bin_values, int* is_mixed) {
  for_each_slice(bins.n_columns, bins.stride, [&](int column, int begin, int end) {
    const i64 first = column * bins.stride;
    double* noted = bin_values + (i64)column * kBins;
    bool differs = false;
    for (int row = begin + threadIdx.x; row < lesser(end, bins.n_rows); row += blockDim.x) {
      const int bin = bins.by_column[first + row];
      const double x = finite_value(bins.values[first + row]);
      if (is_mixed) differs |= (bin > 0) & (noted[bin] != x);
      else if (bin && noted[bin] != noted[bin]) noted[bin] = x;
    }
    if (differs) is_mixed[column] = 1;
  });
}

// Turns the best split of a group from one by bin into one by value. The threshold lies midway to the next value that
// the branch has, or for approx the table. sums_of(i, bin) is for the group's i-th column.
template <class SumsOf>
__device__ inline Candidate between_values(const Grower& s, const Group& group, SumsOf sums_of, Candidate best) {
  if (best.score == -infinity() || best.test != kByBin || !s.columns[best.column].has_values) return best;
  const double* values = s.bin_values + (i64)best.column * kBins;
  int i = 0;
  while (group.columns[i] != best.column) ++i;
  const auto is_present = [&](int bin) {
    if (s.method == kApprox) return values[bin] == values[bin];
    const Sums sums = sums_of(i, bin);
    return sums.g != 0 || sums.h != 0;
  };
  const int last = s.columns[best.column].n_bins - 1;
  int next = best.bin + 1 + threadIdx.x;
  while (next < last && !is_present(next)) next += blockDim.x;
  next = lesser(-block_max(-next), last);
  const bool keep_round = !s.columns[best.column].is_crowded;
  best.threshold = best.bin ? midway(values[best.bin], values[next], keep_round) : -infinity(), best.test = kByValue;
  return best;
}
