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
// a `factor` and adds a `slope` to F' / F. A tour carries P down a tree, and the sum of value * P back up.
#pragma once

#include "stops.cuh"
#include "sums.cuh"
#include "tourist.cuh"
#include "tour.cu"
#include "collect.cu"
