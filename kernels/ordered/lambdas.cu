// LambdaMART. A pair of rows of one query, of which `better` has the higher label, has the loss
//
//   weight * ln(1 + e^(z_worse - z_better)),   weight = |change in the measure if they swap| / gap
//
// with gap = |z_better - z_worse| + 0.01, or 1. The weight counts as a constant, and h is twice the
// second derivative, because both rows move. A row's sums over its pairs are fixed point.

constexpr double kLeastGap = 0.01;
constexpr double kWidestPowers = 600;  // if a query's margins spread further, `powers` underflow

// Lays out the rows in the model's order. With r the rank, n the relevant rows through it, and
// S the sum of their 1 / r, MAP's falls and rises are n / r - S and (n + 1) / r - S.
KERNEL(line_up_rows, 32, Lambdas s, const double* margins, const double* gains, const double* discounts, Scan hits,
       int* places) {
  for_each_query_tile(s.queries, [&](Query query, int begin, int end) {
    const double highest = margins[s.order[query.begin]];
    for (int place = begin + threadIdx.x; place < end; place += blockDim.x) {
      const int row = s.order[place];
      s.margins[place] = margins[row], s.gains[place] = gains[row];
      const double discount = discounts[place - query.begin];
      s.falls[place] = discount;
      if (s.measure == kAveragePrecision) {
        const Subtotal found = sum_through(hits, place);
        s.falls[place] = found.b * discount - found.a, s.rises[place] = (found.b + 1) * discount - found.a;
      }
      for (int k = 0; k < 3; ++k) s.sums[3LL * place + k] = 0;
      if (places) places[row] = place;
    }
    for (int first = begin + threadIdx.x * kLanes; first < end; first += blockDim.x * kLanes) {
      const Real z = gather([&](int i) { return margins[s.order[lesser(first + i, end - 1)]]; });
      const Real powers = exponential(z - highest);
      for (int i = 0; i < kLanes && first + i < end; ++i) s.powers[first + i] = lane(powers, i);
    }
  });
}

struct RankedRows {
  Real margin, power, gain, fall, rise;

  template <class Read> __device__ RankedRows(const Lambdas& s, Read read)
      : margin(read(s.margins)), power(read(s.powers)), gain(read(s.gains)), fall(read(s.falls)), rise(read(s.rises)) {}
};

__device__ inline RankedRows rows_from(const Lambdas& s, int first) {
  return RankedRows(s, [&](const double* values) { return load(values + first); });
}
__device__ inline RankedRows row_at(const Lambdas& s, int place) {
  return RankedRows(s, [&](const double* values) { return splat(values[place]); });
}

struct PairSums {
  Real g, h, size;
};

// The pairs of one query.
struct Pairing {
  const Lambdas& s;
  double scale, spread;

  __device__ Pairing(const Lambdas& s, Query query)
      : s(s), scale(s.scales[query.index]), spread(s.margins[query.begin] - s.margins[query.end - 1]) {}

  __device__ Real change(const RankedRows& own, const RankedRows& other) const {
    if (s.measure == kPairCount) return own.gain == other.gain ? splat(0) : splat(1);
    const Real lead = own.gain - other.gain, fall = lead * (own.fall - other.fall);
    if (s.measure == kDiscountedGain) return magnitude(fall);
    const Real rise = lead * (other.rise - own.rise);
    return rise > 0 ? rise : magnitude(fall);
  }

  // Adds what the pair gives `own`. One division serves both the probabilities and the gap.
  __device__ void add(PairSums& sums, const RankedRows& own, const RankedRows& other) const {
    const Real ahead = other.margin - own.margin;
    Real mine = own.power, theirs = other.power;
    if (spread > kWidestPowers) mine = splat(1), theirs = exponential(lesser(ahead, splat(kWidestPowers)));
    const Real gap = s.by_gap && spread > 0 ? magnitude(ahead) + kLeastGap : splat(1);
    const Real both = mine + theirs, inverse = 1 / (both * gap), share = inverse * gap;
    const Real weight = change(own, other) * (inverse * both), p_own = mine * share, p_other = theirs * share;
    const Real g = weight * (own.gain > other.gain ? -p_other : p_own);
    sums.g += g, sums.size += magnitude(g);
    sums.h += 2 * weight * greater(p_own * p_other, splat(kLeastHessian));
  }

  __device__ void deposit(int place, double g, double h, double size) const {
    if (!(h > 0)) return;
    const auto fixed = [&](double x) { return (i64)clamp(x * scale, -0x1p62, 0x1p62); };
    i64* sums = s.sums + 3LL * place;
    add_atomic(sums, fixed(g)), add_atomic(sums + 1, fixed(h) + 1);
    if (size > 0) add_atomic(sums + 2, fixed(size));
  }

  // Gives each row of [begin, end) its pairs with the rows of [first, last).
  __device__ void pair_up(int begin, int end, int first, int last) const {
    if (first >= last) return;
    for (int place = begin + threadIdx.x * kLanes; place < end; place += blockDim.x * kLanes) {
      const RankedRows own = rows_from(s, place);
      PairSums sums{};
      for (int other = first; other < last; ++other) add(sums, own, row_at(s, other));
      for (int i = 0; i < kLanes && place + i < end; ++i)
        deposit(place + i, lane(sums.g, i), lane(sums.h, i), lane(sums.size, i));
    }
  }
};

// Every pair with a row among its query's top n_pairs. Each is worked out twice, once for either
// row, which costs less than summing across lanes.
KERNEL(pair_top_rows, 32, Lambdas s) {
  for_each_query_tile(s.queries, [&](Query query, int begin, int end) {
    const Pairing pairing(s, query);
    const int top_end = query.begin + lesser(s.n_pairs, query.end - query.begin);
    pairing.pair_up(begin, end, query.begin, top_end);
    pairing.pair_up(query.begin, top_end, greater(begin, top_end), end);
  });
}

// Pairs each row with n_pairs random rows of another label. `ideal` is the order by label.
KERNEL(pair_at_random, 32, Lambdas s, const int* ideal, const Ties* ties, const int* places, u64 seed,
       const int* row_numbers, const Counters* counters) {
  const u64 round_key = mix(mix(seed, 0x7061697273), counters->first_round + counters->round);  // "pairs"
  for_each_query_tile(s.queries, [&](Query query, int begin, int end) {
    const Pairing pairing(s, query);
    for (int i = begin + threadIdx.x; i < end; i += blockDim.x) {
      const Ties same = ties[i];
      const int n_same = same.last - same.first + 1, n_others = query.end - query.begin - n_same;
      const int own = places[ideal[i]];
      for (int draw = 0; n_others && draw < s.n_pairs; ++draw) {
        const int drawn = query.begin + below(mix(mix(round_key, row_number(row_numbers, i)), draw), n_others);
        const int other = places[ideal[drawn < same.first ? drawn : drawn + n_same]];
        PairSums sums{};
        pairing.add(sums, row_at(s, own), row_at(s, other));
        pairing.deposit(own, lane(sums.g, 0), lane(sums.h, 0), 0);
        pairing.deposit(other, -lane(sums.g, 0), lane(sums.h, 0), 0);
      }
    }
  });
}

// A top row's sum is below 2^61, and each pair counts twice.
KERNEL(scan_pair_sizes, 256, Scan scan, Lambdas s) {
  scan_chunks(scan, [&](int place) {
    const Query query = query_at(s.queries, place);
    const double bound = 0x1p62 * lesser(s.n_pairs, query.end - query.begin);
    return Subtotal{exactly_summable(s.sums[3LL * place + 2], bound), 0, 0, place == query.begin};
  });
}

// gh = the sums, times the query's weight. With `sizes`, also times log2(1 + S) / S, where S is the
// query's sum of |g| over all pairs.
KERNEL(finish_lambdas, 32, Lambdas s, const double* weights, Scan sizes, Pair* gh) {
  for_each_query_tile(s.queries, [&](Query query, int begin, int end) {
    const double ideal = s.ideals[query.index], unit = ideal > 0 ? 1 / (s.scales[query.index] * ideal) : 0;
    double factor = unit * weights[query.index];
    if (sizes.length) {
      const double more = 1 + unit * sum_through(sizes, query.end - 1).a;
      factor *= kLog2E * (more > 1 ? lane(logarithm(splat(more)), 0) / (more - 1) : 1);
    }
    for (int place = begin + threadIdx.x; place < end; place += blockDim.x)
      gh[s.order[place]] = float_pair(s.sums[3LL * place] * factor, s.sums[3LL * place + 1] * factor);
  });
}
