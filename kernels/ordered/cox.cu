// Cox's proportional hazards, with Breslow's rule for ties. A row's risk is r = w e^z, and R(t) sums
// the risks of the rows whose time is t or later:
//
//   L = sum over events of w (ln R(t) - z)
//   g = r A - w [event],   h = r A - r^2 B,   A and B summing w / R and w / R^2 over events up to the row's time

constexpr double kLevelMargin = kLevelBits * 0.6931471805599453;
constexpr double kLargestCoxMargin = 1e10;  // so that levels fit an int

KERNEL(list_event_weights, 256, const int* order, int length, const double* labels, const float* weights,
       double* signed_weights) {
  for_each_index(length, [&](int place) {
    const int row = order[place];
    signed_weights[place] = labels[row] > 0 ? weights[row] : -weights[row];
  });
}

__device__ inline double cox_margin(const Survival& s, const double* margins, int place) {
  return clamp(margins[s.order[place]], -kLargestCoxMargin, kLargestCoxMargin);
}

KERNEL(find_risks, 256, Survival s, const double* margins) {
  const int length = s.at_risk.length;
  for_each_index(divide_up(length, kLanes), [&](int group) {
    const int first = group * kLanes;
    const Real z = gather([&](int i) { return cox_margin(s, margins, lesser(first + i, length - 1)); });
    const Whole level = to_whole(z * (1 / kLevelMargin));
    const Real power = exponential(z - to_real(level) * kLevelMargin);
    for (int i = 0; i < kLanes && first + i < length; ++i)
      s.risks[first + i] = {magnitude(s.weights[first + i]) * lane(power, i), 0, (int)lane(level, i), 0};
  });
}

KERNEL(scan_risks, 256, Scan scan, Survival s) {
  scan_chunks(scan, [&](int place) { return s.risks[place]; });
}

// A and B, in order of rising time.
KERNEL(scan_hazards, 256, Scan scan, Survival s) {
  scan_chunks(scan, [&](int i) {
    const int place = scan.length - 1 - i;
    const Subtotal at_risk = sum_through(s.at_risk, s.ties[place].last);
    const double inverse = 1 / at_risk.a, hazard = greater(s.weights[place], 0.0) * inverse;
    return Subtotal{hazard, hazard * inverse, -at_risk.level, 0};
  });
}

KERNEL(cox_gradients, 256, Survival s, Scan hazards, Pair* gh) {
  for_each_index(hazards.length, [&](int place) {
    const Subtotal sums = sum_through(hazards, hazards.length - 1 - s.ties[place].first);
    const double risk = s.risks[place].a * level_factor(s.risks[place].level + sums.level);
    const double weight = s.weights[place], expected = risk * sums.a;
    const double h = greater(expected - risk * risk * sums.b, magnitude(weight) * kLeastHessian);
    gh[s.order[place]] = float_pair(expected - greater(weight, 0.0), h);
  });
}

// a sums L, and b the weight of the events.
KERNEL(scan_cox_losses, 256, Scan scan, Survival s, const double* margins) {
  scan_chunks(scan, [&](int place) {
    const double weight = s.weights[place];
    if (weight < 0) return Subtotal{};
    const Subtotal at_risk = sum_through(s.at_risk, s.ties[place].last);
    const double shift = at_risk.level * kLevelMargin - cox_margin(s, margins, place);
    return Subtotal{weight * (lane(logarithm(splat(at_risk.a)), 0) + shift), weight, 0, 0};
  });
}
