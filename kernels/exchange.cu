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

// Between hosts, cells of two integers travel squeezed: most fit half their bits, and in a small node most are 0.
//
//   squeezed = [the number of kept words] [two words for each stretch of 64 cells] [kept words]
//
// A stretch's first word marks its cells that aren't 0. Its second is twice the place of their words, plus 1 if
// each cell takes two. The host starts the count at 0. Stretches claim their places in any order.
__device__ inline int lowest_mark(u64 marks) { return 63 - __clzll(marks & -marks); }

KERNEL(squeeze_cells, 256, const i64* cells, int n_cells, i64* squeezed) {
  const int n_stretches = (n_cells + 63) / 64;
  for_each_index(n_stretches, [&](int i) {
    const i64* own = cells + 128ll * i;
    u64 marks = 0, spread = 0, n_marks = 0;
    for (u64 c = 0, n = lesser(64, n_cells - 64 * i); c < n; ++c) {
      const u64 g = own[2 * c], h = own[2 * c + 1], is_filled = (g | h) != 0;
      marks |= is_filled << c, n_marks += is_filled, spread |= (g + (1u << 31)) | (h + (1u << 31));
    }
    const int is_wide = spread >> 32 != 0;
    i64 at = 1 + 2 * n_stretches + add_atomic((int*)squeezed, (int)n_marks << is_wide);
    squeezed[1 + 2 * i] = marks, squeezed[2 + 2 * i] = 2 * at + is_wide;
    for (; marks; marks &= marks - 1) {
      const i64* cell = own + 2 * lowest_mark(marks);
      if (is_wide) squeezed[at++] = cell[0], squeezed[at++] = cell[1];
      else squeezed[at++] = (u32)cell[0] | (u64)cell[1] << 32;
    }
  });
}

// cells += those that were squeezed
KERNEL(add_squeezed, 256, const i64* squeezed, i64* cells, int n_cells) {
  for_each_index((n_cells + 63) / 64, [&](int i) {
    const i64* kept = squeezed + squeezed[2 + 2 * i] / 2;
    const bool is_wide = squeezed[2 + 2 * i] % 2;
    for (u64 marks = squeezed[1 + 2 * i]; marks; marks &= marks - 1, kept += 1 + is_wide) {
      i64* cell = cells + 128ll * i + 2 * lowest_mark(marks);
      const i64 g = is_wide ? kept[0] : (int)kept[0], h = is_wide ? kept[1] : kept[0] >> 32;
      cell[0] += g, cell[1] += h;
    }
  });
}
