// Takes rows down a tree as it grows. reached[r] is row r's node, counted from the root, and is 0 between trees.

// Lists the columns that the level has just split on. claims[column] is scratch. One block.
KERNEL(list_split_columns, 256, Grower s, Frontier* frontier, int* claims, int* listed) {
  const int first = frontier->first, end = frontier->end;
  for (int node = first + threadIdx.x; node < end; node += blockDim.x)
    if (s.nodes[node].column >= 0) claims[s.nodes[node].column] = node;  // any one of them wins
  __syncthreads();
  int count = 0;
  for (int base = first; base < end; base += blockDim.x) {
    const int node = base + threadIdx.x, column = node < end ? s.nodes[node].column : -1;
    const bool is_claimed = column >= 0 && claims[column] == node;
    const auto scan = block_prefix_sum<int>(is_claimed);
    if (is_claimed) listed[count + scan.through - 1] = column;
    count += scan.total;
  }
  if (threadIdx.x == 0) frontier->n_split_columns = count;
}

// Moves the rows that have an entry in their node's column. Other blocks may read such a row's node
// before or after that, and leave it alone either way.
KERNEL(follow_entries, 256, Grower s, Entries entries, const Frontier* frontier, const int* listed, int* reached) {
  const Frontier level = *frontier;
  const int n_parts = divide_up<int>(gridDim.x, greater(level.n_split_columns, 1));
  for (int task = blockIdx.x; task < level.n_split_columns * n_parts; task += gridDim.x) {
    const int column = listed[task / n_parts], part = task % n_parts;
    if (entries.places[column] >= 0) continue;
    const i64 start = entries.starts[column], count = entries.starts[column + 1] - start;
    const i64 end = start + count * (part + 1) / n_parts;
    for (i64 i = start + count * part / n_parts + threadIdx.x; i < end; i += blockDim.x) {
      const int row = entries.rows[i], node = level.root + reached[row];
      if (node < level.first || node >= level.end) continue;
      const Route route = s.forest.routes[node];
      if (route.column == column) reached[row] = route.left + is_right(route, entries.bins[i]) - level.root;
    }
  }
}

// Then moves the level's other rows. A leaf leads to itself.
KERNEL(follow_rest, 256, Grower s, Entries entries, const Frontier* frontier, int* reached) {
  const Frontier level = *frontier;
  if (level.n_split_columns) for_each_index(entries.full.n_rows, [&](int row) {
    const int node = level.root + reached[row];
    if (node >= level.end) return;
    const Route route = s.forest.routes[node];
    const int place = entries.places[route.column];
    const u8* bin = place < 0 ? entries.usual + route.column : entries.full.by_column + place * entries.full.stride + row;
    if (node >= level.first) reached[row] = route.left + is_right(route, *bin) - level.root;
  });
}

// As partition_rows, for rows that have been followed.
KERNEL(partition_followed, 256, Grower s, int level, const Frontier* frontier, const int* reached) {
  SHARED(PartitionTile, tile);
  const int root = frontier->root;
  partition(s, level, tile, [&](const Route& route, int row) { return root + reached[row] != route.left; });
}

// margins[output][r] += the value of row r's leaf. A row below a node that max_leaves has cut goes back up.
KERNEL(add_reached, 256, Grower s, Bins bins, const Frontier* frontier, int* reached, double* margins) {
  const int root = frontier->root;
  margins += s.trees[0].output * bins.stride;
  for_each_index(bins.n_rows, [&](int row) {
    int node = root + reached[row];
    if (s.queues) while (s.nodes[node].tree < 0) node = s.nodes[node].parent;
    margins[row] += s.forest.values[node], reached[row] = 0;
  });
}
