// Packs what the workers of a fit add up into a parcel of integers, and unpacks their sums.

__device__ inline void move_word(i64& word, i64& packed, bool unpack) {
  if (unpack) word = packed;
  else packed = word;
}

// parcel[i][m] = word members[m] of struct i, or the other way
KERNEL(move_members, 256, void* structs, int n_structs, int struct_words, const int* members, int n_members,
       i64* parcel, int unpack) {
  for_each_index(n_structs * n_members, [&](int i) {
    move_word(((i64*)structs)[i / n_members * struct_words + members[i % n_members]], parcel[i], unpack);
  });
}

// parcel[job][listed column][bin][g, h] = the cells of the (job, group) tasks [first, last), or the other way
//
// Listed column c has starts[c + 1] - starts[c] bins, so only bins that exist travel. Unpacking
// clears the other cells, which would hold the sums of just this worker's rows.
KERNEL(move_histograms, 256, Grower s, int pass, i64 first, i64 last, const i64* starts, i64* parcel, int unpack) {
  constexpr int kRun = 16;  // bins that a thread moves together, to fill whole cache lines of the parcel
  const int n_groups = s.listed.n_groups;
  const auto job_start = [&](i64 task) { return task / n_groups * starts[n_groups * kGroup]; };
  const i64 origin = job_start(first) + starts[first % n_groups * kGroup];
  const Share share(first, last);
  for (i64 task = share.begin; task < share.end; ++task) {
    const Branch& branch = s.branches[s.jobs[task / n_groups].branch];
    const int group = task % n_groups, n_bins = Group(s, branch.tree, group).n_bins;
    const i64 *own = starts + group * kGroup, shift = job_start(task) - origin;
    i64* piece = piece_of(s, branch.slot, group, pass);
    for (int i = threadIdx.x; i < (n_bins + kRun - 1) / kRun * kGroup; i += blockDim.x) {
      const int column = i % kGroup, start = i / kGroup * kRun, end = lesser(start + kRun, n_bins);
      const int filled = clamp(int(own[column + 1] - own[column]), start, end);
      i64 *cells = piece + column, *packed = parcel + 2 * (own[column] + shift);
      for (int word = 2 * start; word < 2 * filled; ++word) move_word(cells[word * kGroup], packed[word], unpack);
      for (int word = 2 * filled; unpack && word < 2 * end; ++word) cells[word * kGroup] = 0;
    }
  }
}
