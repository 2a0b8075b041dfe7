// The losses and their derivatives with respect to the margin z.
#pragma once

#include "survival.cuh"

constexpr double kLeastHessian = 1e-16;
constexpr double kLeastShifted = 1e-6;   // of 1 + z, under a logarithm
constexpr double kQuantileWidth = 0.04;  // of the pinball's rounded tip, in spreads

struct Derivatives {
  Real g, h;
};

__device__ inline Real one_if_equal(Real a, Real b) { return a == b ? splat(1) : splat(0); }

// Output k's own column of labels, or the one that all outputs share.
__device__ inline Real label_of(const Targets& targets, i64 row, int k) {
  return load(targets.labels + (targets.n_columns > 1 ? k : 0) * targets.stride + row);
}

// The share of a row that belongs to class k. Labels are class numbers, or a column for each class.
__device__ inline Real class_share(const Targets& targets, i64 row, int k) {
  const Real y = label_of(targets, row, k);
  return targets.n_columns > 1 ? y : one_if_equal(y, splat(k));
}

// One row's class margins: p_k = e^(z_k - top) / sum.
struct Softmax {
  Real top, sum, likeliest;

  __device__ Softmax(const double* margins, i64 stride, int n_classes) : top(load(margins)), sum{}, likeliest{} {
    for (int k = 1; k < n_classes; ++k) {
      const Real z = load(margins + k * stride);
      likeliest = z > top ? splat(k) : likeliest;
      top = greater(z, top);
    }
    for (int k = 0; k < n_classes; ++k) sum += exponential(load(margins + k * stride) - top);
  }
  __device__ Real probability(Real z) const { return exponential(z - top) / sum; }
};

// The losses that take each output k by itself. Where one has a corner, g is that of a rounded loss,
// and h that of the parabola which touches it at z and lies above it, so no step can raise it.
__device__ inline Derivatives derivatives(const Formula& formula, const Targets& targets, i64 row, int k, Real z) {
  const Real y = label_of(targets, row, k), r = z - y;
  const double parameter = formula.parameter;
  switch (formula.kind) {
    case kSquaredLogError: {  // L = ln((1 + z) / (1 + y))^2 / 2, which is concave far above y.
      // There h has a floor, at which the row asks for a step halfway to z = -1.
      const Real inverse = 1 / greater(1 + z, splat(kLeastShifted)), gap = -logarithm((1 + y) * inverse);
      return {gap * inverse, greater(1 - gap, 2 * gap) * inverse * inverse};
    }
    case kPseudoHuber: {  // L = d^2 (sqrt(1 + (r / d)^2) - 1), d = parameter.
      // Once the spread passes d, g is scaled by spread / d, and h is that of the loss with d = spread.
      // Half the parabola's h is the least with which a step can't raise the loss.
      const double width = greater(formula.spreads[k], parameter);
      const Real c = width / square_root(width * width + r * r);
      return {r * width / square_root(parameter * parameter + r * r), c * greater(c * c, splat(0.5))};
    }
    case kAbsoluteError: {  // |r|, rounded to the pseudo-Huber loss with d = spread
      const double spread = formula.spreads[k];
      const Real c = spread / square_root(spread * spread + r * r);
      return {r * c, c};
    }
    case kQuantileError: {  // the pinball, rounded to L = spread (w ln cosh(r / w) + (1 - 2 quantile) r) / 2
      const double spread = formula.spreads[k], tilt = 1 - 2 * formula.quantiles[k];
      const Real x = r * (1 / (kQuantileWidth * spread)), ratio = tanh_ratio(x);
      return {(x * ratio + tilt) * (spread / 2), greater(ratio, splat(3e-4)) * (0.5 / kQuantileWidth)};
    }
    case kPoisson: {  // L = e^z - y z. h is the most within one step: parameter = e^max_delta_step
      const Real mean = exponential(z);
      return {mean - y, mean * parameter};
    }
    case kGamma: {  // L = y e^-z + z
      const Real ratio = y * exponential(-z);
      return {1 - ratio, greater(ratio, splat(kLeastHessian))};
    }
    case kTweedie: {  // L = y e^((1 - p) z) / (p - 1) + e^((2 - p) z) / (2 - p), p = parameter
      const Real pull = y * exponential((1 - parameter) * z), push = exponential((2 - parameter) * z);
      return {push - pull, (2 - parameter) * push + (parameter - 1) * pull};
    }
    case kLogistic: {  // L = -y ln p - (1 - y) ln(1 - p), p = sigmoid(z)
      const Real p = sigmoid(z);
      return {p - y, greater(p * (1 - p), splat(kLeastHessian))};
    }
    case kHinge: {  // L = max(0, 1 - sign z). For want of a curve, h is 1 wherever there is a slope
      const Real sign = 2 * y - 1;
      return {sign * z < 1 ? -sign : Real{}, sign * z < 1 ? splat(1) : splat(kLeastHessian)};
    }
    case kFailureTime: {  // L = -ln likelihood; the noise falls by 1 / parameter as z rises by 1
      const Surprise s = time_surprise(formula, load(targets.lower + row), load(targets.upper + row), z);
      return {s.slope * (-1 / parameter), greater(s.curve * (1 / (parameter * parameter)), splat(kLeastHessian))};
    }
    default:  // kSquaredError: L = r^2 / 2
      return {r, splat(1)};
  }
}

// L = -sum of share_k ln p_k. All classes step at once, so h is twice the Hessian's diagonal, which
// bounds the whole matrix.
__device__ inline Derivatives softmax_derivatives(Real share, Real p) {
  return {p - share, greater(2 * p * (1 - p), splat(kLeastHessian))};
}
