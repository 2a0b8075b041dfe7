// From the g and h of a custom objective to what the grower reads.

constexpr double kLargestFloat = 3.4e38, kLeastFloat = 0x1p-126;

// Column k of a function's answer. places[r] is row r's place in it; null means r.
__device__ inline Real load_answer(const Table& table, const int* places, i64 row, int k) {
  const i64 column = k * table.feature_step;
  if (!places && table.row_step == 1 && row + kLanes <= table.n_rows)
    return table.is_double ? load((const double*)table.data + column + row)
                           : load((const float*)table.data + column + row);
  double values[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) {
    const i64 at = column + (places ? places[row + i] : lesser<i64>(row + i, table.n_rows - 1)) * table.row_step;
    values[i] = table.is_double ? ((const double*)table.data)[at] : ((const float*)table.data)[at];
  }
  return load(values);
}

__device__ inline Derivatives load_pairs(const Pair* from) {
  float g[kLanes], h[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) g[i] = __int_as_float(from[i].g), h[i] = __int_as_float(from[i].h);
  return {load(g), load(h)};
}

__device__ inline void add_lanes(i64* to, Whole values) {
  i64 sum = 0;
  for (int i = 0; i < kLanes; ++i) sum += lane(values, i);
  sum = block_sum(sum);
  if (threadIdx.x == 0 && sum) add_atomic(to, sum);
}

__device__ inline Real distance_to_label(const Targets& targets, i64 at) {
  return magnitude(load(targets.margins + at) - load(targets.labels + at));
}

// gh[k][r] = (g, h)[r][k] as two float32, times weight[r] if `weigh`, and 0 on rows of weight 0.
KERNEL(take_derivatives, 256, Targets targets, Table g, Table h, const int* places, int weigh, Pair* gh,
       Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    Whole n_bad{}, n_flat{}, last_bad{};
    for_each_row(targets.stride, [&](i64 row) {
      const Real weight = load(targets.weights + row), factor = weigh ? weight : splat(1);
      const Real slope = weight > 0 ? factor * load_answer(g, places, row, k) : Real{};
      const Real curve = weight > 0 ? factor * load_answer(h, places, row, k) : Real{};
      store(gh + k * targets.stride + row, slope, curve);
      const Real size = magnitude(slope) + magnitude(curve);
      n_flat += (curve < kLeastFloat ? size : Real{}) > 0 ? Whole{} + 1 : Whole{};
      const Whole is_bad = size <= kLargestFloat ? Whole{} : Whole{} + 1;
      n_bad += is_bad;
      if (!any_lane(is_bad)) return;
      for (int i = 0; i < kLanes; ++i)
        last_bad = greater(last_bad, Whole{} + lane(is_bad, i) * (targets.stride - row - i));
    });
    add_lanes(&found[k].n_bad, n_bad), add_lanes(&found[k].n_flat, n_flat);
    if (lane(last_bad, 0)) max_atomic(&found[k].last_bad, lane(last_bad, 0));
  }
}

// Sums one Finding for each output, in two launches (metrics.cu).
KERNEL(tally_findings, 256, Targets targets, const Pair* gh, int term, int second, Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    Tally& tally = term == kSlope ? found[k].slope : term == kPull ? found[k].pull : found[k].root_distance;
    add_to_tally(tally, second, targets.stride, [&](i64 row) {
      const i64 at = k * targets.stride + row;
      if (term == kRootDistance) return load(targets.weights + row) * square_root(distance_to_label(targets, at));
      const Real g = load_pairs(gh + at).g;
      return term == kSlope ? g : magnitude(g);
    });
  }
}

// Where h <= 0, or on every row:  h = max(|h|, |g| / d),  d = max(|z - y|, (mean sqrt |z - y|)^2).
// So no row asks for a step longer than d. If margins are not in the labels' units, d = 1.
KERNEL(floor_hessians, 256, Targets targets, Pair* gh, int has_residuals, int every_row, double total_weight,
       Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    const double root = total_of(found[k].root_distance) / total_weight;
    const Real least = splat(root > 0 ? root * root : 1);
    Whole n_active{}, log_sum{};
    for_each_row(targets.stride, [&](i64 row) {
      const i64 at = k * targets.stride + row;
      const Derivatives d = load_pairs(gh + at);
      const Real distance = has_residuals ? greater(distance_to_label(targets, at), least) : least;
      const Real floored = lesser(greater(magnitude(d.h), magnitude(d.g) / distance), splat(kLargestFloat));
      const Real h = every_row ? floored : d.h < kLeastFloat ? floored : d.h;
      store(gh + at, d.g, h);
      n_active += h >= kLeastFloat ? Whole{} + 1 : Whole{};
      log_sum += h >= kLeastFloat ? bits_of(h / load(targets.weights + row)) >> 32 : Whole{};
    });
    add_lanes(&found[k].n_active, n_active), add_lanes(&found[k].log_sum, log_sum);
  }
}

// If most rows needed the floor, or `always`: multiplies g and h by the power of two that brings the geometric mean
// of h to about 1, so that min_child_weight and lambda count rows. Rows with g = h = 0 then get h = 1, to hold still.
KERNEL(rescale_pairs, 256, Targets targets, Pair* gh, int always, const Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    const i64 n_active = found[k].n_active;
    if (!n_active || (!always && 2 * found[k].n_flat <= n_active)) continue;
    const double factor = power_of_two(1023 - ((found[k].log_sum / n_active + (1 << 19)) >> 20));
    const Real limit = splat(kLargestFloat);
    for_each_row(targets.stride, [&](i64 row) {
      const i64 at = k * targets.stride + row;
      const Derivatives d = load_pairs(gh + at);
      const Real h = d.h > 0 ? lesser(d.h * factor, limit) : load(targets.weights + row);
      store(gh + at, clamp(d.g * factor, -limit, limit), h);
    });
  }
}
