// Takes rows on tours of trees.

constexpr int kStops = 32;  // that a block prepares at once

// A tile of rows and a hand of trees, which are one block's task.
template <bool kPairs> struct Party {
  const Bins& bins;
  const Forest& forest;
  const Tours& tours;
  const ShapSums& sums;
  int hand, first_row;

  template <class Visit> __device__ void for_each_tourist(Visit visit) const {
    const int n_rows = lesser(kShapTile, sums.n_rows - first_row), n_values = tours.n_levels * Tourist<kPairs>::kRung;
    for (int i = threadIdx.x * kLanes; i < n_rows; i += blockDim.x * kLanes) {
      Tourist<kPairs> tourist = {values_of_row(tours.rungs, (i64)blockIdx.x * kShapTile + i, n_values),
                                 cells_of_row(sums, hand, first_row + i)};
      visit(tourist, first_row + i);
    }
  }

  __device__ void clear() const {
    for_each_tourist([&](auto& tourist, int) {
      for (i64 cell = 0; cell < sums.n_cells; ++cell) store(tourist.cells + cell * kAbreast, Whole{});
    });
  }

  __device__ Whole goes_right(const Route& route, i64 row) const {
    if (forest.sets) return test_lanes([&](int i) { return Router<kBySet>{forest, bins}.goes_right(route, row + i); });
    return test_lanes([&](int i) { return Router<kByBin>{forest, bins}.goes_right(route, row + i); });
  }

  __device__ void make_tour(const Tour& tour, const Points& points, Stop* stops) const {
    for (int step = tour.begin; step < tour.end; step += kStops) {
      const int n_stops = lesser(kStops, tour.end - step);
      prepare_stops(stops, n_stops, tours.steps + step, tours.splits, forest.routes, points);
      for_each_tourist([&](auto& tourist, int row) {
        if (step == tour.begin) tourist.start(points, sums.units[hand % sums.n_outputs]);
        else tourist.resume();
        for (const Stop* stop = stops; stop < stops + n_stops; ++stop) {
          if (stop->is_leaving) tourist.leave(*stop, tours.splits);
          else tourist.enter(*stop, goes_right(stop->route, row));
        }
        tourist.pause();
      });
    }
  }
};

template <bool kPairs>
__device__ inline void make_tours(const Bins& bins, const Forest& forest, const Tours& tours, const ShapSums& sums) {
  SHARED(Stop[kStops], stops);
  const Share share(0, (i64)sums.n_hands * divide_up(sums.n_rows, kShapTile));
  for (int task = share.begin; task < share.end; ++task) {
    const Party<kPairs> party = {bins, forest, tours, sums, task % sums.n_hands, task / sums.n_hands * kShapTile};
    party.clear();
    for (int tree = party.hand; tree < tours.n_trees; tree += sums.n_hands) {
      const Tour tour = tours.trees[tree];
      const Points* points = (const Points*)tours.points + tour.points;
      for (int k = 0; k < tour.n_points; ++k) party.make_tour(tour, points[k], stops);
    }
  }
}

// sums[hand][row][feature] = the Shapley value in the hand's trees
KERNEL(sum_shap_values, 256, Bins bins, Forest forest, Tours tours, ShapSums sums) {
  make_tours<false>(bins, forest, tours, sums);
}

// sums[hand][row][pair] = twice the interaction in the hand's trees
KERNEL(sum_shap_interactions, 256, Bins bins, Forest forest, Tours tours, ShapSums sums) {
  make_tours<true>(bins, forest, tours, sums);
}
