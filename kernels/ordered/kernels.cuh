// Sorting, and the losses and metrics that depend on the order of rows.
#pragma once

#ifdef _OPENMP
#include "../platform/cpu_rank.h"
#else
#include "../platform/cuda_rank.cuh"
#endif

#include "sort.cu"
