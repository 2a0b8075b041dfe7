// The search for splits among sorted rows: tree_method "exact", "approx" and "local".
//
// Each branch has a list of its rows for each column, in order of value. Running sums of g and h along a list
// give the left side of every split. The methods differ only in which gaps between values are candidates.
#pragma once

#include "lists.cuh"
#include "gaps.cuh"

#include "order.cu"
#include "divide.cu"
#include "search.cu"
