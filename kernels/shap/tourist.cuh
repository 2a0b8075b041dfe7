// What rows do at each step of a tour.
#pragma once

// kLanes rows. They keep a rung for each level: kPoints waiting values, their way, and for
// interactions the slopes. Rung 0 stands for no split, and holds `carried` during a pause.
template <bool kPairs> struct Tourist {
  static constexpr int kRung = kPairs ? kPairRungSize : kRungSize, kWay = kPoints, kSlopes = kWay + 1;
  double* rungs;
  i64* cells;
  Real carried[kPoints];

  __device__ double* at(int level, int i) const { return rungs + (level * kRung + i) * kAbreast; }
  __device__ Whole way_at(int level) const { return bits_of(load(at(level, kWay))); }

  __device__ void start(const Points& points, double unit) {
    UNROLL for (int q = 0; q < kPoints; ++q) carried[q] = splat(points.weights[q] / unit);
    store(at(0, kWay), Real{});
  }
  __device__ void pause() const {
    UNROLL for (int q = 0; q < kPoints; ++q) store(at(0, q), carried[q]);
  }
  __device__ void resume() {
    UNROLL for (int q = 0; q < kPoints; ++q) carried[q] = load(at(0, q));
  }

  // Carries on with the left child's P if that is a split, or else the right's. The other waits.
  __device__ void enter(const Stop& stop, Whole goes_right) {
    const Junction& split = stop.split;
    const int level = split.level, first = split.left_is_split ? 0 : kPoints;
    const Whole way = way_at(split.earlier_level) == split.earlier_side ? goes_right : Whole{} + (i64)kStrayed;
    store(at(level, kWay), from_bits(way));
    UNROLL for (int q = 0; q < kPoints; ++q) {
      store(at(level, q), carried[q] * pick(stop.factors, way, kPoints - first + q));
      carried[q] *= pick(stop.factors, way, first + q);
    }
    if (!kPairs) return;
    UNROLL for (int i = 0; i < kBranchPoints; ++i) store(at(level, kSlopes + i), pick(stop.slopes, way, i));
  }

  // The left child's sum has been waiting, and the right child's is carried.
  // The split's feature gains each of them times its slope.
  __device__ void leave(const Stop& stop, const Junction* splits) {
    const Junction split = stop.split;
    const Whole way = way_at(split.level);
    Real terms[kPoints];
    UNROLL for (int q = 0; q < kPoints; ++q) {
      const Real left = load(at(split.level, q));
      terms[q] = left * pick(stop.slopes, way, q) + carried[q] * pick(stop.slopes, way, kPoints + q);
      carried[q] += left;
    }
    add(kPairs ? pair_cell(split.feature, split.feature) : split.feature, terms);
    if (kPairs) add_pairs(split, splits, terms);
    if (split.side == 0) change_places(split.level - 1);
  }

  // A left child's sum takes the place of its sibling's P.
  __device__ void change_places(int level) {
    UNROLL for (int q = 0; q < kPoints; ++q) {
      const Real waiting = load(at(level, q));
      store(at(level, q), carried[q]);
      carried[q] = waiting;
    }
  }

  // The pair with each split above gains the terms times the slope of the branch that leads here.
  __device__ void add_pairs(const Junction& split, const Junction* splits, const Real (&terms)[kPoints]) const {
    for (int above = split.parent, side = split.side, level = split.level - 1; level; --level) {
      const Junction& other = splits[above];
      Real products[kPoints];
      UNROLL for (int q = 0; q < kPoints; ++q) products[q] = terms[q] * load(at(level, kSlopes + side * kPoints + q));
      if (other.feature != split.feature) add(pair_cell(split.feature, other.feature), products);
      above = other.parent, side = other.side;
    }
  }

  __device__ void add(i64 cell, const Real (&terms)[kPoints]) const {
    add_unshared(cells + cell * kAbreast, to_whole((terms[0] + terms[1]) + (terms[2] + terms[3])));
  }
};
