// NDCG, MAP, precision and the areas under curves. Each is a weighted mean of ratios part / whole,
// one for each query or class, and each part is a running sum over the rows in order.

constexpr double kLog2E = 1.4426950408889634;

// What a row counts for at rank r = 1, 2, ...: 1 / log2(r + 1) for NDCG, 1 / r for MAP, otherwise 1.
KERNEL(list_discounts, 256, int measure, double* discounts, int count) {
  for_each_index(count, [&](int i) {
    const double bits = lane(logarithm(splat(i + 2.0)), 0) * kLog2E;
    discounts[i] = 1 / (measure == kDiscountedGain ? bits : measure == kAveragePrecision ? i + 1.0 : 1);
  });
}

// a sums gain * discount over a query's top rows, and b the gain over all.
// With `hits`, a scan that this kernel made, each term of a is also multiplied by its b. No query's a passes its bound.
KERNEL(scan_gains, 256, Scan scan, Queries q, const int* order, const double* gains, const double* discounts, int top,
       const double* bounds, Scan hits) {
  scan_chunks(scan, [&](int place) {
    const Query query = query_at(q, place);
    const int rank = place - query.begin;
    const double gain = gains[order[place]], worth = rank < top ? gain * discounts[rank] : 0;
    const double term = hits.length ? worth * sum_through(hits, place).b : worth;
    return Subtotal{exactly_summable(term, bounds[query.index]), gain, 0, rank == 0};
  });
}

KERNEL(total_by_query, 256, Scan scan, Queries q, double* totals) {
  for_each_index(q.n_queries, [&](int i) { totals[i] = sum_through(scan, Query(q, i).end - 1).a; });
}

// a sums weight * part / whole, and b the weights. Where the whole is 0, the ratio is `if_empty`, or
// is left out if that is negative. `bound` is at least the sum of the weights, or 0 if the sums need not be exact.
KERNEL(scan_ratios, 256, Scan scan, const double* parts, const double* wholes, const double* weights, double if_empty,
       double bound) {
  scan_chunks(scan, [&](int i) {
    const double ratio = wholes[i] > 0 ? lesser(parts[i] / wholes[i], 1.0) : if_empty;
    if (ratio < 0) return Subtotal{};
    return Subtotal{exactly_summable(weights[i] * ratio, bound), exactly_summable(weights[i], bound), 0, 0};
  });
}

// ---- Areas under curves ----

// scores[k][row] = the probability of class k
KERNEL(class_probabilities, 256, const double* margins, i64 stride, int n_classes, double* scores) {
  for_each_row(stride, [&](i64 row) {
    const Softmax softmax(margins + row, stride, n_classes);
    for (int k = 0; k < n_classes; ++k) {
      const Real p = softmax.probability(load(margins + k * stride + row));
      for (int i = 0; i < kLanes; ++i) scores[k * stride + row + i] = lane(p, i);
    }
  });
}

// a sums the weight of a query's positive rows, and b of its negative ones. A label is the share of
// the row that is positive; or class `wanted` is set against all others, or that grade against lower ones.
KERNEL(scan_classes, 256, Scan scan, Queries q, const int* order, const double* labels, const float* weights,
       int positive, double wanted) {
  scan_chunks(scan, [&](int place) {
    const double y = labels[order[place]], weight = weights[order[place]];
    const double yes = positive == kByLabel ? y : y == wanted, no = positive == kOneGrade ? y < wanted : 1 - yes;
    return Subtotal{weight * yes, weight * no, 0, place == query_at(q, place).begin};
  });
}

// The integral of precision a / (a + b) over a, on the straight line between two thresholds:
// with a + b = slope * a + offset on it, that is (da - offset / slope * ln(total1 / total0)) / slope.
__device__ inline double precision_area(Subtotal from, Subtotal to) {
  const double rise = to.a - from.a, before = from.a + from.b;
  if (!(rise > 0)) return 0;
  const double slope = 1 + (to.b - from.b) / rise, offset = before - slope * from.a;
  const double growth = before > 0 ? lane(logarithm(splat((to.a + to.b) / before)), 0) : 0;
  return clamp((rise - offset / slope * growth) / slope, 0.0, rise);
}

// a sums the area that each run of tied scores adds under the ROC curve, or the precision-recall curve.
KERNEL(scan_areas, 256, Scan scan, Queries q, const int* order, const double* scores, Scan classes, int is_roc) {
  scan_chunks(scan, [&](int place) {
    const Query query = query_at(q, place);
    Subtotal item{0, 0, 0, place == query.begin};
    if (place + 1 < query.end && scores[order[place + 1]] == scores[order[place]]) return item;
    const int first = end_of_ties(order, scores, place, query.begin);
    const Subtotal from = first > query.begin ? sum_through(classes, first - 1) : Subtotal{};
    const Subtotal to = sum_through(classes, place);
    item.a = is_roc ? greater(to.b - from.b, 0.0) * (from.a + to.a) / 2 : precision_area(from, to);
    return item;
  });
}

// Each query's area, the largest that it could be, and its positive weight. With `adds`, on top of what is there.
KERNEL(total_areas, 256, Queries q, Scan areas, Scan classes, int is_roc, int adds, double* parts, double* wholes,
       double* positives) {
  for_each_index(q.n_queries, [&](int i) {
    const int last = Query(q, i).end - 1;
    const Subtotal all = sum_through(classes, last);
    parts[i] = (adds ? parts[i] : 0) + sum_through(areas, last).a;
    wholes[i] = (adds ? wholes[i] : 0) + all.a * (is_roc ? all.b : all.b > 0);
    positives[i] = all.a;
  });
}
