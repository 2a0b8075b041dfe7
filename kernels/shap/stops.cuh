// What a block works out about a step of a tour, once for all its rows.
#pragma once

constexpr int kBranchPoints = 2 * kPoints;

// What a row does at a split: kStrayed if it went another way at an earlier split of that feature.
enum Way { kWentLeft, kWentRight, kStrayed, kWays };

struct Stop {
  double factors[kWays][kBranchPoints], slopes[kWays][kBranchPoints];  // [way][side, point]
  Route route;
  Junction split;
  int is_leaving;
};

// One tour's part of a quadrature rule.
struct Points {
  double t[kBranchPoints], side[kBranchPoints];  // [side, point]
  double weights[kPoints];
};

// With z and F as above the branch, s = 1 - t, p the branch's share, and F_p = z p s + t:
//
//                        factor      slope
//   the row takes it     F_p / F     z (1 - p) / (F_p F)
//   it takes the other   z p s / F   -1 / (s F)
//   it had strayed       p           0
//
// A leaf's value rides on its factor.
__device__ inline void weigh_branches(Stop& stop, const Junction& split, const Points& points, int at) {
  const Real t = load(points.t + at), s = 1 - t;
  const auto is_right = load(points.side + at) > 0;
  const Real p = is_right ? splat(split.right_share) : splat(split.left_share);
  const Real value = is_right ? splat(split.right_value) : splat(split.left_value);
  const Real unknown = split.before * p * s, inverse = 1 / (split.before * s + t);
  const Real taken = (unknown + t) * inverse * value, passed = unknown * inverse * value;
  const Real rise = split.before * (1 - p) * inverse / (unknown + t), fall = -inverse / s;
  store(stop.factors[kWentLeft] + at, is_right ? passed : taken);
  store(stop.factors[kWentRight] + at, is_right ? taken : passed);
  store(stop.factors[kStrayed] + at, p * value);
  store(stop.slopes[kWentLeft] + at, is_right ? fall : rise);
  store(stop.slopes[kWentRight] + at, is_right ? rise : fall);
  store(stop.slopes[kStrayed] + at, Real{});
}

// Every thread must call this.
__device__ inline void prepare_stops(Stop* stops, int n_stops, const int* steps, const Junction* splits,
                                     const Route* routes, const Points& points) {
  __syncthreads();
  for (int i = threadIdx.x * kLanes; i < n_stops * kBranchPoints; i += blockDim.x * kLanes) {
    Stop& stop = stops[i / kBranchPoints];
    const u32 step = steps[i / kBranchPoints];
    const Junction& split = splits[step / 2];
    weigh_branches(stop, split, points, i % kBranchPoints);
    if (i % kBranchPoints == 0) stop.route = routes[split.node], stop.split = split, stop.is_leaving = step % 2;
  }
  __syncthreads();
}
