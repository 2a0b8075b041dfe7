// The losses and their derivatives with respect to the margin z.
#pragma once

constexpr double kLeastHessian = 1e-16;

struct Derivatives {
  Real g, h;
};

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

// Losses with one margin a row.
__device__ inline Derivatives derivatives(int loss, Real y, Real z) {
  switch (loss) {
    case kLogistic: {  // L = -y ln p - (1 - y) ln(1 - p), p = sigmoid(z)
      const Real p = sigmoid(z);
      return {p - y, greater(p * (1 - p), splat(kLeastHessian))};
    }
    default:  // kSquaredError: L = (z - y)^2 / 2
      return {z - y, splat(1)};
  }
}

// L = -ln p_y, for class k. All classes step at once, so h is twice the Hessian's diagonal, which
// bounds the whole matrix.
__device__ inline Derivatives softmax_derivatives(Real y, int k, Real p) {
  return {y == splat(k) ? p - 1 : p, greater(2 * p * (1 - p), splat(kLeastHessian))};
}
