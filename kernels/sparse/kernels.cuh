// Sparse matrices. A tree grows alone, and each column is searched in one of two ways:
//
//   by histogram, with sibling subtraction    while it has many entries for each bin and branch
//   by a scan of its entries, in bin order    otherwise
//
// Neither visits an absent entry: the usual bin has whatever the stored ones leave of the node's sums.
#pragma once

#include "spread.cu"
#include "follow.cu"
#include "bundles.cu"
#include "scan.cu"
