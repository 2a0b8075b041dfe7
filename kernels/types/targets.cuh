// Labels, losses and metrics.
#pragma once

constexpr int kTallyRange = 900;  // a tally's largest term counts as at least 2^-900; past 2^900, as infinite

enum Loss {
  kSquaredError, kSquaredLogError, kPseudoHuber, kAbsoluteError, kQuantileError,
  kPoisson, kGamma, kTweedie, kLogistic, kHinge, kSoftmax, kFailureTime
};
// kLogOdds is the identity too, but tells the log loss to take the sigmoid.
enum Link { kIdentity, kLogOdds, kSigmoid, kExponential, kAboveZero, kAscending, kProbabilities, kLikeliestClass };
enum Noise { kNormalNoise, kLogisticNoise, kExtremeNoise };

// What a metric sums over rows.
enum Term {
  kSquaredResidual, kSquaredLogResidual, kAbsoluteResidual, kRelativeResidual, kHuberResidual, kPinball,
  kPoissonSurprise, kGammaSurprise, kGammaDeviance, kTweedieSurprise, kLogLoss, kWrongSide,
  kClassLogLoss, kWrongClass, kTimeSurprise, kWithinBounds
};

// What is summed for each output, to start it or to scale its loss.
enum Statistic { kWeight, kLabel, kLogLabel, kLabelIs, kLabelAtMost, kRootResidual, kFirstDerivative };

// What a model is scored against. Padding rows have weight 0.
struct Targets {
  const double* labels;  // [column][stride]: one column, or one for each output
  const double* lower;   // the bounds of a censored label
  const double* upper;
  const float* weights;
  double* margins;  // [output][stride]
  i64 stride;
  int n_outputs, n_columns;
};

// A loss or a metric's term, with its constants.
struct Formula {
  int kind, noise;
  double parameter;         // a slope, power, threshold or scale
  double positive_weight;   // multiplies the weight where the label is 1
  const double* quantiles;  // [output]
  const double* spreads;    // [output] the typical size of the residuals
};

// A row's g and h: first the bits of two float32, then, once quantised, fixed point.
struct alignas(8) Pair {
  int g, h;
};

// An exact sum of float64 terms, in units that follow from the largest term (metrics.cu).
struct Tally {
  u64 largest;
  i64 high, low;
};
