// From the g and h of a custom objective to what the grower reads.

constexpr double kLargestFloat = 3.4e38, kLeastFloat = 0x1p-126;

// Column k of a function's answer. places[r] is row r's place in it; null means r.
__device__ inline Real load_answer(const Table& table, const int* places, i64 row, int k) {
  const i64 column = k * table.feature_step;
  if (!places && table.row_step == 1 && row + kLanes <= table.n_rows)
    return table.is_double ? load((const double*)table.data + column + row)
                           : load((const float*)table.data + column + row);
  return lanes_of([&](int i) {
    return value_at(table, places ? places[row + i] : lesser<i64>(row + i, table.n_rows - 1), k);
  });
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

template <class Mask> __device__ inline Whole one_if(Mask holds) { return holds ? Whole{} + 1 : Whole{}; }

__device__ inline Real residual_of(const Targets& targets, i64 row, int k) {
  return load(targets.margins + k * targets.stride + row) - label_of(targets, row, k);
}

// gh[k][r] = (g, h)[r][k] as two float32, times weight[r] if `weigh`, and 0 on rows of weight 0.
KERNEL(take_derivatives, 256, Targets targets, Table g, Table h, const int* places, int weigh, Pair* gh,
       Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    Whole n_bad{}, n_curved{}, n_flat{};
    i64 last_bad = 0;
    for_each_row(targets.stride, [&](i64 row) {
      const Real weight = load(targets.weights + row), factor = weigh ? weight : splat(1);
      const Real slope = weight > 0 ? factor * load_answer(g, places, row, k) : Real{};
      const Real curve = weight > 0 ? factor * load_answer(h, places, row, k) : Real{};
      store(gh + k * targets.stride + row, slope, curve);
      const Real size = magnitude(slope) + magnitude(curve);
      const Whole is_curved = one_if(curve >= kLeastFloat), is_bad = 1 - one_if(size <= kLargestFloat);
      n_curved += is_curved, n_flat += one_if(size >= kLeastFloat) - is_curved, n_bad += is_bad;
      if (!any_lane(is_bad)) return;
      for (int i = 0; i < kLanes; ++i) last_bad = greater(last_bad, lane(is_bad, i) * (targets.stride - row - i));
    });
    add_lanes(&found[k].n_bad, n_bad), add_lanes(&found[k].n_curved, n_curved), add_lanes(&found[k].n_flat, n_flat);
    if (last_bad) max_atomic(&found[k].last_bad, last_bad);
  }
}

// For the search for a start: slope and pull, in two launches (tally.cuh).
KERNEL(tally_slopes, 256, Targets targets, int second, const Pair* gh, Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    const auto g = [&](i64 row) { return load_pairs(gh + k * targets.stride + row).g; };
    add_to_tally(found[k].slope, second, targets.stride, g);
    add_to_tally(found[k].pull, second, targets.stride, [&](i64 row) { return magnitude(g(row)); });
  }
}

// For floor_hessians: curved, flat and n_away, in two launches.
KERNEL(survey_rows, 256, Targets targets, int second, const Pair* gh, Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    const Pair* pairs = gh + k * targets.stride;
    Whole n_away{};
    if (!second)
      for_each_row(targets.stride,
                   [&](i64 row) { n_away += one_if(load_pairs(pairs + row).g * residual_of(targets, row, k) < 0); });
    add_lanes(&found[k].n_away, n_away);
    for (int is_flat = 0; is_flat < 2; ++is_flat)
      add_to_tally(is_flat ? found[k].flat : found[k].curved, second, targets.stride, [&](i64 row) {
        const Derivatives given = load_pairs(pairs + row);
        const Real weight = load(targets.weights + row), square = weight > 0 ? given.g * given.g / weight : Real{};
        return one_if(given.h < kLeastFloat) == is_flat ? square : Real{};
      });
  }
}

// What the findings say of the loss.
struct Shape {
  bool in_units;  // margins are in the labels' units: no link says otherwise, and few rows pull away from their label
  bool is_flat;   // h tells little: it is at most 0 on most rows, or on those that hold most of the sum of g^2

  __device__ Shape(const Findings& found, int has_residuals, double spread)
      : in_units(has_residuals && spread > kLeastSpread && 8 * found.n_away <= found.n_flat + found.n_curved),
        is_flat(found.n_flat > found.n_curved || (in_units && total_of(found.flat) > total_of(found.curved))) {}
};

// Gives h a floor, so that no row asks for a step longer than its distance d from its label:
//
//   where h <= 0, or on every row:       h = max(|h|, |g| / d)
//   on every row, if the loss is flat:   h = max(|g|, rms g) / d
//   d = max(|z - y|, spread / 4)
//
// If margins are not in the labels' units, |h| always counts and d = 1, which for a flat loss shrinks as
// 1 / sqrt(1 + round) so that the steps settle.
KERNEL(floor_hessians, 256, Targets targets, Pair* gh, int has_residuals, int every_row, const double* spreads,
       double total_weight, const Counters* counters, Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    const Shape shape(found[k], has_residuals, spreads[k]);
    const bool in_units = shape.in_units, is_flat = shape.is_flat, on_all = is_flat || every_row;
    const Real rounds = splat(is_flat ? 1 + counters->first_round + counters->round : 1);
    const Real least = in_units ? splat(spreads[k] / 4) : 1 / square_root(rounds);
    const double squares = is_flat ? total_of(found[k].flat) + total_of(found[k].curved) : 0;
    const Real rms = square_root(splat(squares / total_weight));
    Whole n_logs{}, log_sum{};
    for_each_row(targets.stride, [&](i64 row) {
      Pair* pair = gh + k * targets.stride + row;
      const Derivatives given = load_pairs(pair);
      const Real weight = load(targets.weights + row), own = is_flat && in_units ? Real{} : magnitude(given.h);
      const Real d = in_units ? greater(magnitude(residual_of(targets, row, k)), least) : least;
      const Real floored = clamp(greater(magnitude(given.g), weight * rms) / d, own, splat(kLargestFloat));
      const Real h = on_all ? floored : given.h < kLeastFloat ? floored : given.h;
      store(pair, given.g, h);
      const Whole counts = one_if(h >= kLeastFloat);
      n_logs += counts, log_sum += -counts & bits_of(h / weight) >> 32;
    });
    add_lanes(&found[k].n_logs, n_logs), add_lanes(&found[k].log_sum, log_sum);
  }
}

// If every row had the floor: multiplies g and h by the power of two that brings the geometric mean of h to about 1,
// so that min_child_weight and lambda count rows, whatever the labels' units.
KERNEL(rescale_pairs, 256, Targets targets, Pair* gh, int has_residuals, int every_row, const double* spreads,
       const Findings* found) {
  for (int k = 0; k < targets.n_outputs; ++k) {
    if (!found[k].n_logs || !(every_row || Shape(found[k], has_residuals, spreads[k]).is_flat)) continue;
    const double factor = power_of_two(1023 - ((found[k].log_sum / found[k].n_logs + (1 << 19)) >> 20));
    const Real limit = splat(kLargestFloat);
    for_each_row(targets.stride, [&](i64 row) {
      Pair* pair = gh + k * targets.stride + row;
      const Derivatives given = load_pairs(pair);
      store(pair, clamp(given.g * factor, -limit, limit), lesser(given.h * factor, limit));
    });
  }
}
