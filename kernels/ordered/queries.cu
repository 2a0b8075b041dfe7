// Puts each query's rows in order of falling score: a short query by counting, for each row, those
// that beat it, and the long ones by one radix sort on the score and another on the query.

struct Query {
  int index, begin, end;
  __device__ Query(const Queries& q, int index) : index(index), begin(q.starts[index]), end(q.starts[index + 1]) {}
};

__device__ inline Query query_at(const Queries& q, int place) { return Query(q, q.query_at[place]); }

// Shares out tiles, which depend only on the queries: visit(query, begin, end).
template <class Visit> __device__ inline void for_each_query_tile(const Queries& q, Visit visit) {
  const Share share(0, q.length);
  for (i64 at = share.begin; at < share.end;) {
    const Query query = query_at(q, at);
    const i64 begin = query.begin + divide_up<i64>(at - query.begin, kQueryTile) * kQueryTile;
    at = lesser<i64>(begin + kQueryTile, query.end);
    if (begin < lesser(at, share.end)) visit(query, (int)begin, (int)at);
  }
}

// The lanes value(0), value(1), ...
template <class Value> __device__ inline auto gather(Value value) {
  decltype(value(0)) values[kLanes];
  for (int i = 0; i < kLanes; ++i) values[i] = value(i);
  return load(values);
}

KERNEL(rank_short_queries, 32, Queries q, const double* scores, int* order) {
  SHARED(i64[kShortQuery + kLanes], keys);
  for_each_query_tile(q, [&](Query query, int begin, int end) {
    const int size = query.end - query.begin, *rows = q.rows + query.begin;
    if (size > kShortQuery) return;
    for (int i = threadIdx.x; i < size; i += blockDim.x) keys[i] = sort_key(-scores[rows[i]]) - (1ULL << 63);
    __syncthreads();
    for (int first = begin - query.begin + threadIdx.x * kLanes; first < end - query.begin;
         first += blockDim.x * kLanes) {
      const Whole own = load(keys + first), index = gather([&](i64 i) { return first + i; });
      Whole rank{};
      for (int i = 0; i < first; ++i) rank = keys[i] <= own ? rank + 1 : rank;
      for (int i = first; i < lesser(first + kLanes, size); ++i)
        rank = (keys[i] < own) | ((keys[i] == own) & (i < index)) ? rank + 1 : rank;
      for (int i = first + kLanes; i < size; ++i) rank = keys[i] < own ? rank + 1 : rank;
      for (int i = 0; i < kLanes && first + i < size; ++i) order[query.begin + lane(rank, i)] = rows[first + i];
    }
    __syncthreads();
  });
}

// `rows` lists the rows of the long queries, and `places` below their places.
KERNEL(key_by_score, 256, Sorter s, const int* rows, const double* scores) {
  for_each_index(s.length, [&](int i) { s.keys[i] = sort_key(-scores[rows[i]]), s.payloads[i] = rows[i]; });
}

KERNEL(key_by_query, 256, Sorter s, const int* query_of_row) {
  for_each_index(s.length, [&](int i) { s.keys[i] = query_of_row[s.payloads[i]]; });
}

KERNEL(place_sorted_rows, 256, Sorter s, const int* places, int* order) {
  for_each_index(s.length, [&](int i) { order[places[i]] = s.payloads[i]; });
}

// The farthest place with the same score, from `place` towards `limit`, in steps that double and then halve.
__device__ inline int end_of_ties(const int* order, const double* scores, int place, int limit) {
  const double score = scores[order[place]];
  const auto advance = [&](i64 step) {
    const i64 next = limit < place ? place - step : place + step;
    const bool tied = (limit < place ? next >= limit : next <= limit) && scores[order[next]] == score;
    if (tied) place = next;
    return tied;
  };
  i64 step = 1;
  while (advance(step)) step *= 2;
  while (step /= 2) advance(step);
  return place;
}

KERNEL(find_ties, 256, Queries q, const int* order, const double* scores, Ties* ties) {
  for_each_index(q.length, [&](int place) {
    const Query query = query_at(q, place);
    ties[place] = {end_of_ties(order, scores, place, query.begin), end_of_ties(order, scores, place, query.end - 1)};
  });
}

// ---- Gradients of single rows ----

__device__ inline Pair float_pair(double g, double h) {
  const float both[2] = {(float)g, (float)h};
  Pair pair;
  memcpy(&pair, both, sizeof pair);
  return pair;
}

// Rows without weight have no place, so no other kernel writes their g and h.
KERNEL(clear_gradients, 256, Pair* gh, int count) {
  for_each_index(count, [&](int row) { gh[row] = {}; });
}
