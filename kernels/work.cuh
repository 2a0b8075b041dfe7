// Ways to divide work among blocks and threads. The division never changes a result.
#pragma once

template <class T> __device__ inline Scanned<T> block_prefix_sum(T value) {
  return block_scan(value, [](T a, T b) { return a + b; });
}
template <class T> __device__ inline T block_sum(T value) { return block_prefix_sum(value).total; }
template <class T> __device__ inline T block_max(T value) {
  return block_scan(value, [](T a, T b) { return greater(a, b); }).total;
}

// The part of [first, last) that this block owns.
struct Share {
  i64 begin, end;
  __device__ Share(i64 first, i64 last) {
    const i64 each = divide_up<i64>(last - first, gridDim.x);
    begin = lesser(first + each * blockIdx.x, last), end = lesser(begin + each, last);
  }
};

// Shares out [0, count) among all threads.
template <class Index, class Visit> __device__ inline void for_each_index(Index count, Visit visit) {
  const Share share(0, count);
  for (Index i = share.begin + threadIdx.x; i < share.end; i += blockDim.x) visit(i);
}

// Shares out `count` arrays of `stride` rows: visit(array, begin, end), in whole row blocks.
template <class Visit> __device__ inline void for_each_slice(int count, i64 stride, Visit visit) {
  const Share share(0, count * stride / kRowBlock);
  for (i64 at = share.begin * kRowBlock; at < share.end * kRowBlock;) {
    const i64 array = at / stride, end = lesser(share.end * kRowBlock, (array + 1) * stride);
    visit((int)array, (int)(at - array * stride), (int)(end - array * stride));
    at = end;
  }
}

// Shares out rows among all threads: visit(first of kLanes rows).
template <class Visit> __device__ inline void for_each_row(i64 stride, Visit visit) {
  const Share share(0, stride / kRowBlock);
  for (i64 row = share.begin * kRowBlock + threadIdx.x * kLanes; row < share.end * kRowBlock;
       row += blockDim.x * kLanes)
    visit(row);
}

// Shares out tasks [first, last) by cost, however uneven: visit(item, repeat, begin, end).
// Task t is repeat t % repeats of item t / repeats, and costs starts[item + 1] - starts[item].
// [begin, end) is the part of that cost which falls to this block.
template <class Visit>
__device__ inline void for_each_span(const i64* starts, int repeats, i64 first, i64 last, Visit visit) {
  if (first >= last) return;
  const auto cost = [&](i64 item) { return starts[item + 1] - starts[item]; };
  const auto start = [&](i64 task) {
    const i64 item = task / repeats, repeat = task % repeats;
    return starts[item] * repeats + (repeat ? repeat * cost(item) : 0);
  };
  const Share share(start(first), start(last));
  int item = first / repeats;
  for (int high = (last - 1) / repeats; item < high;) {
    const int middle = (item + high + 1) / 2;
    if (starts[middle] * repeats <= share.begin) item = middle;
    else high = middle - 1;
  }
  for (i64 at = share.begin; at < share.end;) {
    const i64 size = cost(item), offset = at - starts[item] * repeats;
    const int repeat = offset / size;
    const i64 begin = offset - repeat * size, end = lesser(size, begin + share.end - at);
    visit(item, repeat, (int)begin, (int)end);
    at += end - begin;
    item += repeat == repeats - 1;
  }
}
