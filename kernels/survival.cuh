// The accelerated failure time model: ln(time) = z + scale * u, where u is noise with density f.
#pragma once

constexpr double kFarthest = 1e15;     // of |u|; a bound that is absent stands here
constexpr double kLargestPower = 40;   // e^u stops growing here, so that g and h fit float32
constexpr double kNarrowRange = 1e-5;  // of u; across less, f counts as constant

// Minus the log of a likelihood, and its two derivatives by u.
struct Surprise {
  Real value, slope, curve;
};

template <class Mask> __device__ inline Surprise either(Mask first, Surprise a, Surprise b) {
  return {first ? a.value : b.value, first ? a.slope : b.slope, first ? a.curve : b.curve};
}

// -ln f(u)
__device__ inline Surprise density_surprise(int noise, Real u) {
  if (noise == kNormalNoise) return {u * u * 0.5 + kLnSqrt2Pi, u, splat(1)};
  if (noise == kLogisticNoise) {
    const Real p = sigmoid(u);
    return {2 * softplus(u) - u, 2 * p - 1, 2 * p * (1 - p)};
  }
  const Real power = exponential(lesser(u, splat(kLargestPower)));  // f = e^(u - e^u)
  return {power - u, power - 1, power};
}

// -ln P(side * noise > side * u): side is 1 for the upper tail, and -1 for the lower.
// The slope is side times the hazard. No tail is formed where it could underflow.
__device__ inline Surprise tail_surprise(int noise, Real u, Real side) {
  const Real x = side * u;
  if (noise == kNormalNoise) {
    const Real excess = hazard_excess(magnitude(x)), outer = magnitude(x) + excess;  // the hazard at |x|
    const Real exponent = x * x * 0.5 + kLnSqrt2Pi, density = exponential(-exponent);
    const Real inner = outer - density;  // if x < 0, the tail is inner / outer
    const Real hazard = x < 0 ? density * outer / inner : outer;
    const Real value = logarithm(x < 0 ? outer / inner : outer) + (x < 0 ? Real{} : exponent);
    return {value, side * hazard, hazard * (x < 0 ? hazard - x : excess)};
  }
  if (noise == kLogisticNoise) {
    const Real p = sigmoid(x);
    return {softplus(x), side * p, p * (1 - p)};
  }
  const Real w = exponential(lesser(u, splat(kLargestPower)));  // the upper tail is e^-w
  if (!any_lane(side < 0)) return {w, w, w};
  const Real above = exponential(-w), hazard = w * above / (1 - above);
  const Surprise series = {w * (0.5 - w * (1. / 24)) - u, w * (0.5 - w * (1. / 12)) - 1, w * (0.5 - w * (1. / 6))};
  const Surprise below = {-logarithm(1 - above), -hazard, hazard * (w + hazard - 1)};
  return either(side > 0, {w, w, w}, either(w < 1e-4, series, below));
}

// -ln P(a < noise < b), as both ends move. That chance is a near tail less a far one, on the side
// where they are small. With d the gap between their surprises, it is near * (1 - e^-d).
__device__ inline Surprise range_surprise(int noise, Real a, Real b) {
  const Real side = a + b > 0 ? splat(1) : splat(-1), far_end = side > 0 ? b : a;
  const Surprise near = tail_surprise(noise, side > 0 ? a : b, side);
  const auto is_bounded = (magnitude(far_end) < kFarthest) & (b - a >= kNarrowRange);
  if (!any_lane(is_bounded)) return near;
  const Surprise far = tail_surprise(noise, far_end, side);
  const Real ratio = exponential(near.value - far.value), odds = ratio / (1 - ratio), gap = far.slope - near.slope;
  const Surprise both = {near.value - logarithm(1 - ratio), near.slope - odds * gap,
                         near.curve - odds * (far.curve - near.curve) + odds * (1 + odds) * gap * gap};
  return either(is_bounded & (ratio < 1), both, near);
}

// Of an event between two times, or by its density at one. Times of 0 and infinity bound nothing.
__device__ inline Surprise time_surprise(const Formula& formula, Real lower, Real upper, Real z) {
  const double scale = formula.parameter, per_scale = 1 / scale;
  const auto noise_at = [&](Real time) {
    return clamp((logarithm(greater(time, splat(1e-300))) - z) * per_scale, splat(-kFarthest), splat(kFarthest));
  };
  const Real a = lower > 0 ? noise_at(lower) : splat(-kFarthest);
  Real b = upper < infinity() ? a : splat(kFarthest);
  if (const auto differs = (upper < infinity()) & (upper > lower); any_lane(differs)) b = differs ? noise_at(upper) : b;

  const auto is_narrow = b - a < kNarrowRange;
  Surprise narrow = density_surprise(formula.noise, (a + b) * 0.5);
  const Real width = upper > lower ? 2 * (upper - lower) / (upper + lower) : 1 / upper;  // times scale
  narrow.value -= logarithm(width * per_scale);
  return any_lane(!is_narrow) ? either(is_narrow, narrow, range_surprise(formula.noise, a, b)) : narrow;
}
