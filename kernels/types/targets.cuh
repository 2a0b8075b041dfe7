// Labels, losses and metrics.
#pragma once

constexpr int kTallyRange = 900;  // a tally's largest term counts as at least 2^-900; past 2^900, as infinite

enum Loss { kSquaredError, kLogistic, kSoftmax };
enum Link { kIdentity, kSigmoid, kExponential, kProbabilities, kLikeliestClass };
enum Term {
  kWeight, kLabel, kIsClass,
  kSquaredResidual, kAbsoluteResidual, kLogLoss, kWrongSide, kClassLogLoss, kWrongClass
};

// What a model is scored against. Padding rows have weight 0.
struct Targets {
  const double* labels;
  const float* weights;
  double* margins;  // [output][stride]
  i64 stride;
  int n_outputs;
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
