// Exact path-dependent TreeSHAP, by quadrature.
//
// Let each feature be known with probability t. On the path to a leaf, a feature contributes
//
//   F(t) = z (1 - t) + o t      z: the product of its splits' shares of cover; o: 1 if the row follows them all
//
// to the chance P(t) of ending there. The Shapley value of feature i, and the interaction of i and j, are
//
//   sum over leaves of  value * integral from 0 to 1 of  P F_i' / F_i   and   P (F_i' / F_i) (F_j' / F_j) / 2.
//
// These are polynomials, so a few Gauss-Legendre points give them exactly. A branch multiplies P by
// a `factor` and adds a `slope` to F' / F. A tour carries P down, and value * P, summed, back up.

constexpr int kStops = 32;  // steps of a tour that a block prepares at once
constexpr int kBranchPoints = 2 * kPoints;

// What a row does at a split: kStrayed if it went another way at an earlier split of that feature.
enum Way { kWentLeft, kWentRight, kStrayed, kWays };

// A step, with all that does not depend on the row.
struct Stop {
  double factors[kWays][kBranchPoints], slopes[kWays][kBranchPoints];  // [way][side, point]
  Route route;
  Junction junction;
  int is_leaving;
};

// With z and F as above the branch, s = 1 - t, p the branch's share, and F_p = z p s + t:
//
//                      factor      slope
//   the row takes it   F_p / F     z (1 - p) / (F_p F)
//   it goes the other  z p s / F   -1 / (s F)
//   it had strayed     p           0
//
// A leaf's value rides on its factor. `at` is a side and point; `points` has t twice, then the sides.
__device__ inline void weigh_branches(Stop& stop, const Junction& junction, const double* points, int at) {
  const Real t = load(points + at), s = 1 - t;
  const auto is_right = load(points + kBranchPoints + at) > 0;
  const Real p = is_right ? splat(junction.right_share) : splat(junction.left_share);
  const Real value = is_right ? splat(junction.right_value) : splat(junction.left_value);
  const Real unknown = junction.before * p * s, inverse = 1 / (junction.before * s + t);
  const Real taken = (unknown + t) * inverse * value, passed = unknown * inverse * value;
  const Real rise = junction.before * (1 - p) * inverse / (unknown + t), fall = -inverse / s;
  store(stop.factors[kWentLeft] + at, is_right ? passed : taken);
  store(stop.factors[kWentRight] + at, is_right ? taken : passed);
  store(stop.factors[kStrayed] + at, p * value);
  store(stop.slopes[kWentLeft] + at, is_right ? fall : rise);
  store(stop.slopes[kWentRight] + at, is_right ? rise : fall);
  store(stop.slopes[kStrayed] + at, Real{});
}

// Rows that run in step keep their values side by side: [row / kAbreast][value][row % kAbreast].
constexpr int kAbreast = kWarp * kLanes;
template <class T> __device__ inline T* values_of_row(T* all, i64 row, i64 n_values) {
  return all + row / kAbreast * n_values * kAbreast + row % kAbreast;
}

__device__ inline i64* cells_of_row(const ShapSums& sums, int output, int part, int row) {
  const i64 stride = divide_up(sums.n_rows, kRowBlock) * kRowBlock;
  return values_of_row(sums.cells, ((i64)part * sums.n_outputs + output) * stride + row, sums.n_cells);
}

// Pairs are in a triangle. On its diagonal are the features' own Shapley values.
__device__ inline i64 pair_cell(i64 i, i64 j) { return greater(i, j) * (greater(i, j) + 1) / 2 + lesser(i, j); }

// kLanes rows on a tour. They keep a rung for each level: kPoints waiting values, their way, and for
// interactions the slopes. Rung 0 stands for no split, and holds `carried` between sets of stops.
template <bool kPairs> struct Tourist {
  static constexpr int kRung = kPairs ? kPairRungSize : kRungSize, kWay = kPoints, kSlopes = kWay + 1;
  double* rungs;
  i64* cells;
  Real carried[kPoints];

  __device__ double* at(int level, int i) const { return rungs + (level * kRung + i) * kAbreast; }
  __device__ Whole way_at(int level) const { return bits_of(load(at(level, kWay))); }

  __device__ void start(const double* weights) {
    UNROLL for (int q = 0; q < kPoints; ++q) carried[q] = splat(weights[q]);
    store(at(0, kWay), Real{});
  }
  __device__ void resume() {
    UNROLL for (int q = 0; q < kPoints; ++q) carried[q] = load(at(0, q));
  }
  __device__ void pause() const {
    UNROLL for (int q = 0; q < kPoints; ++q) store(at(0, q), carried[q]);
  }

  // Goes on with the P of the first child that is a split, and the other child's waits.
  __device__ void enter(const Stop& stop, Whole goes_right) {
    const Junction& junction = stop.junction;
    const int level = junction.level, first = junction.left_is_split ? 0 : kPoints;
    const Whole way = way_at(junction.earlier_level) == junction.earlier_side ? goes_right : Whole{} + (i64)kStrayed;
    store(at(level, kWay), from_bits(way));
    UNROLL for (int q = 0; q < kPoints; ++q) {
      store(at(level, q), carried[q] * pick(stop.factors, way, kPoints - first + q));
      carried[q] *= pick(stop.factors, way, first + q);
    }
    if (!kPairs) return;
    UNROLL for (int i = 0; i < kBranchPoints; ++i) store(at(level, kSlopes + i), pick(stop.slopes, way, i));
  }

  // The left child's sum has been waiting, and the right child's is carried.
  __device__ void leave(const Stop& stop, const Junction* junctions) {
    const Junction junction = stop.junction;
    const Whole way = way_at(junction.level);
    Real terms[kPoints];
    UNROLL for (int q = 0; q < kPoints; ++q) {
      const Real left = load(at(junction.level, q));
      terms[q] = left * pick(stop.slopes, way, q) + carried[q] * pick(stop.slopes, way, kPoints + q);
      carried[q] += left;
    }
    add(kPairs ? pair_cell(junction.feature, junction.feature) : junction.feature, terms);
    if (kPairs) add_pairs(junction, junctions, terms);
    if (junction.side == 0) trade_with(junction.level - 1);
  }

  __device__ void trade_with(int level) {
    UNROLL for (int q = 0; q < kPoints; ++q) {
      const Real waiting = load(at(level, q));
      store(at(level, q), carried[q]);
      carried[q] = waiting;
    }
  }

  __device__ void add_pairs(const Junction& junction, const Junction* junctions, const Real (&terms)[kPoints]) const {
    for (int above = junction.parent, side = junction.side, level = junction.level - 1; level; --level) {
      const Junction& other = junctions[above];
      Real products[kPoints];
      UNROLL for (int q = 0; q < kPoints; ++q) products[q] = terms[q] * load(at(level, kSlopes + side * kPoints + q));
      if (other.feature != junction.feature) add(pair_cell(junction.feature, other.feature), products);
      above = other.parent, side = other.side;
    }
  }

  __device__ void add(i64 cell, const Real (&terms)[kPoints]) const {
    add_unshared(cells + cell * kAbreast, to_whole((terms[0] + terms[1]) + (terms[2] + terms[3])));
  }
};

// One block's view of a launch.
template <bool kPairs> struct Guide {
  const Bins& bins;
  const Forest& forest;
  const Junction* junctions;
  const ShapSums& sums;
  Stop* stops;
  double* rungs;
  int n_levels;

  __device__ void prepare(const int* steps, int n_stops, const double* points) const {
    __syncthreads();
    for (int i = threadIdx.x * kLanes; i < n_stops * kBranchPoints; i += blockDim.x * kLanes) {
      Stop& stop = stops[i / kBranchPoints];
      const u32 step = steps[i / kBranchPoints];
      const Junction junction = junctions[step / 2];
      weigh_branches(stop, junction, points, i % kBranchPoints);
      if (i % kBranchPoints == 0) stop.route = forest.routes[junction.node], stop.junction = junction, stop.is_leaving = step % 2;
    }
    __syncthreads();
  }

  __device__ Whole goes_right(const Route& route, i64 row) const {
    if (forest.sets) return test_lanes([&](int i) { return Router<kBySet>{forest, bins}.goes_right(route, row + i); });
    return test_lanes([&](int i) { return Router<kByBin>{forest, bins}.goes_right(route, row + i); });
  }

  // Takes a tile of rows through the steps. `points` ends with the weights, which include the scale.
  __device__ void tour(const int* steps, i64 n_steps, const double* points, int output, int part, int first_row) const {
    const int n_rows = lesser(kShapTile, sums.n_rows - first_row);
    for (i64 done = 0; done < n_steps; done += kStops) {
      const int n_stops = lesser<i64>(kStops, n_steps - done);
      prepare(steps + done, n_stops, points);
      for (int row = threadIdx.x * kLanes; row < n_rows; row += blockDim.x * kLanes) {
        Tourist<kPairs> rows;
        rows.rungs = values_of_row(rungs, (i64)blockIdx.x * kShapTile + row, n_levels * rows.kRung);
        rows.cells = cells_of_row(sums, output, part, first_row + row);
        if (done) rows.resume();
        else rows.start(points + 2 * kBranchPoints);
        for (const Stop* stop = stops; stop < stops + n_stops; ++stop) {
          if (stop->is_leaving) rows.leave(*stop, junctions);
          else rows.enter(*stop, goes_right(stop->route, first_row + row));
        }
        rows.pause();
      }
    }
  }

  __device__ void tour_all(const Tour* tours, int n_trees, const int* steps, const double* points) const {
    const int n_hands = sums.n_outputs * sums.n_parts;
    const Share share(0, (i64)n_hands * divide_up(sums.n_rows, kShapTile));
    for (i64 task = share.begin; task < share.end; ++task)
      for (int hand = task % n_hands, tree = hand; tree < n_trees; tree += n_hands) {
        const Tour own = tours[tree];
        for (int k = own.first_points; k < own.first_points + own.n_points; ++k)
          tour(steps + own.begin, own.end - own.begin, points + k * (2 * kBranchPoints + kPoints),
               hand % sums.n_outputs, hand / sums.n_outputs, task / n_hands * kShapTile);
      }
  }
};

// sums[output][row][feature] += the Shapley value in each of the output's trees
KERNEL(add_shap_values, 256, Bins bins, Forest forest, const Junction* junctions, const Tour* tours, int n_trees,
       const int* steps, const double* points, double* rungs, int n_levels, ShapSums sums) {
  SHARED(Stop[kStops], stops);
  Guide<false>{bins, forest, junctions, sums, stops, rungs, n_levels}.tour_all(tours, n_trees, steps, points);
}

// Likewise for pairs of features, with twice their interaction.
KERNEL(add_shap_interactions, 256, Bins bins, Forest forest, const Junction* junctions, const Tour* tours, int n_trees,
       const int* steps, const double* points, double* rungs, int n_levels, ShapSums sums) {
  SHARED(Stop[kStops], stops);
  Guide<true>{bins, forest, junctions, sums, stops, rungs, n_levels}.tour_all(tours, n_trees, steps, points);
}

__device__ inline i64 sum_of_parts(const ShapSums& sums, int output, int row, i64 cell) {
  i64 sum = 0;
  for (int part = 0; part < sums.n_parts; ++part) sum += cells_of_row(sums, output, part, row)[cell * kAbreast];
  return sum;
}

// Shares out the lines of out[row][output][used feature]: visit(row, output, feature).
template <class Visit> __device__ inline void for_each_line(const ShapSums& sums, int n_used, Visit visit) {
  for_each_index((i64)sums.n_rows * sums.n_outputs * n_used, [&](i64 i) {
    visit((int)(i / n_used / sums.n_outputs), (int)(i / n_used % sums.n_outputs), (int)(i % n_used));
  });
}

// out[row][output][used[i]] = the Shapley value of i. The rest of out's `width` is left as it is.
KERNEL(collect_shap_values, 256, ShapSums sums, double unit, const int* used, int n_used, i64 width, double* out) {
  for_each_line(sums, n_used, [&](int row, int output, int i) {
    out[((i64)row * sums.n_outputs + output) * width + used[i]] = sum_of_parts(sums, output, row, i) * unit;
  });
}

// out[row][output][used[i]][used[j]] = the interaction; for j = i, what they leave of i's Shapley value
KERNEL(collect_shap_interactions, 256, ShapSums sums, double unit, const int* used, int n_used, i64 width, double* out) {
  for_each_line(sums, n_used, [&](int row, int output, int i) {
    double* line = out + (((i64)row * sums.n_outputs + output) * width + used[i]) * width;
    i64 rest = 0;
    for (int j = 0; j < n_used; ++j) {
      const i64 twice = sum_of_parts(sums, output, row, pair_cell(i, j));
      line[used[j]] = twice * (unit / 2), rest += j == i ? 2 * twice : -twice;
    }
    line[used[i]] = rest * (unit / 2);
  });
}
