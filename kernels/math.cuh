// Maths that rounds alike on every device: IEEE + - * / and integer operations, nothing else.
// The templates serve single values and lanes.
#pragma once

// Unlike the built-in min and max, these treat NaN the same way everywhere: they return b.
template <class T> __device__ inline T lesser(T a, T b) { return a < b ? a : b; }
template <class T> __device__ inline T greater(T a, T b) { return a > b ? a : b; }
template <class T> __device__ inline T clamp(T x, T low, T high) { return lesser(greater(x, low), high); }
template <class T> __device__ inline T magnitude(T x) { return from_bits(bits_of(x) & 0x7fffffffffffffffLL); }

__device__ inline Real splat(double x) { return x - Real{}; }
__device__ inline double infinity() { return from_bits(0x7ffLL << 52); }

// Adding 1.5 * 2^52 leaves a float64 no bits for a fraction, and puts the integer in its low bits.
// That converts both ways for |x| < 2^51, on any instruction set and faster than a GPU's own cast.
constexpr double kRounder = 6755399441055744.0;
constexpr i64 kRounderBits = 0x4338000000000000LL;
template <class T> __device__ inline auto to_real(T whole) { return from_bits(whole + kRounderBits) - kRounder; }
template <class T> __device__ inline auto to_whole(T real) { return bits_of(real + kRounder) - kRounderBits; }

// 2^k, for -1022 <= k <= 1023.
template <class T> __device__ inline auto power_of_two(T k) { return from_bits((k + 1023) << 52); }

// c0 + c1 x + c2 x^2 + ...
__device__ inline Real polynomial(Real, double c0) { return splat(c0); }
template <class... Rest> __device__ inline Real polynomial(Real x, double c0, Rest... rest) {
  return c0 + x * polynomial(x, rest...);
}

// ln 2 in two parts; the first is short enough that its integer multiples are exact.
constexpr double kLn2High = 0.693145751953125, kLn2Low = 1.42860682030941723212e-6;

// e^x = 2^k e^r with |r| <= ln(2) / 2; e^r by its Taylor series, to a relative 1e-14.
__device__ inline Real exponential(Real x) {
  x = clamp(x, splat(-700), splat(700));
  const Whole k = to_whole(x * 1.4426950408889634);
  const Real r = x - to_real(k) * kLn2High - to_real(k) * kLn2Low;
  const Real even = polynomial(r * r, 1, 1. / 2, 1. / 24, 1. / 720, 1. / 40320, 1. / 3628800);
  const Real odd = polynomial(r * r, 1, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800);
  return (even + r * odd) * power_of_two(k);
}

// ln(2^k m) = k ln 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor sqrt(2) of 1. For normal x > 0.
__device__ inline Real logarithm(Real x) {
  constexpr i64 kSqrtHalfBits = 0x3fe6a09e667f3bcdLL;
  const Whole k = (bits_of(x) - kSqrtHalfBits) >> 52;
  const Real m = from_bits(bits_of(x) - k * (1LL << 52)), s = (m - 1) / (m + 1);
  const Real series = polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17);
  return s * series + to_real(k) * kLn2Low + to_real(k) * kLn2High;
}

__device__ inline Real sigmoid(Real z) { return 1 / (1 + exponential(-z)); }

// ln(1 + e^x)
__device__ inline Real softplus(Real x) { return greater(x, Real{}) + logarithm(1 + exponential(-magnitude(x))); }

// tanh(x) / x
__device__ inline Real tanh_ratio(Real x) {
  const Real size = magnitude(x), e = exponential(-2 * size);
  return size < 1e-4 ? 1 - x * x * (1. / 3) : (1 - e) / ((1 + e) * size);
}

constexpr double kLnSqrt2Pi = 0.9189385332046728;

// ln(x!) = ln((x + 8)!) - ln((x + 1) ... (x + 8)), the first by Stirling's series. For 0 <= x <= 1e30.
__device__ inline Real log_factorial(Real x) {
  Real product = x + 1;
  UNROLL for (int i = 2; i <= 8; ++i) product *= x + (double)i;
  const Real n = x + 8, small = 1 / n;
  const Real series = small * polynomial(small * small, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188);
  return (n + 0.5) * logarithm(n) - n + kLnSqrt2Pi + series - logarithm(product);
}

// The standard normal's hazard less x, that is density(x) / P(X > x) - x, which falls like 1 / x.
// A rational function, fitted to a relative 5e-14 for 0 <= x <= 1e30.
__device__ inline Real hazard_excess(Real x) {
  return polynomial(x, 0.7978845608028988, 0.9808200233042368, 0.6086758979269982, 0.24231441162480655,
                    0.06690286873100433, 0.013068346728065418, 0.0017680108261460903, 0.00015296839154386985,
                    6.6409240916958906e-06) /
         polynomial(x, 1, 1.68470517788743, 1.3935069011465289, 0.7321502517080223, 0.2675333759488681,
                    0.07039904288679144, 0.01337428353942478, 0.001781292674117697, 0.00015296839154448132,
                    6.640924091695605e-06);
}

template <class T> __device__ inline T divide_up(T n, T by) { return (n + by - 1) / by; }
