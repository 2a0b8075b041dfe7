// Every kernel, in the order of a fit. Include types.cuh and one platform's primitives first.
//
// Each kernel is right for a block of one CPU thread or of any multiple of 32 CUDA threads, and for
// any number of blocks unless it says "one block". No block waits for another.
#pragma once

#include "math.cuh"
#include "random.cuh"
#include "work.cuh"
#include "losses.cuh"
#include "gain.cuh"
#include "layout.cuh"

#include "binning.cu"
#include "gradients.cu"
#include "quantise.cu"
#include "plan.cu"
#include "histogram.cu"
#include "evaluate.cu"
#include "choose.cu"
#include "partition.cu"
#include "predict.cu"
#include "links.cu"
#include "metrics.cu"

#include "ordered/kernels.cuh"
#include "sorted_search/kernels.cuh"
