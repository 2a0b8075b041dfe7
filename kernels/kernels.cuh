// Every kernel, in the order of a fit. Include types.cuh and one platform's primitives first.
//
// Each kernel is right for a block of one CPU thread or of any multiple of 32 CUDA threads, and for
// any number of blocks unless it says "one block". No block waits for another.
#pragma once

#include "math.cuh"
#include "random.cuh"
#include "work.cuh"
#include "tally.cuh"
#include "losses.cuh"
#include "gain.cuh"
#include "routes.cuh"
#include "layout.cuh"
#include "allowed.cuh"
#include "search.cuh"
#include "leaves.cuh"

#include "binning.cu"
#include "encoding.cu"
#include "statistics.cu"
#include "gradients.cu"
#include "sampling.cu"
#include "gather.cu"
#include "partition.cu"
#include "quantise.cu"
#include "plan.cu"
#include "histogram.cu"
#include "exchange.cu"
#include "categories.cuh"
#include "few_values.cu"
#include "evaluate.cu"
#include "choose.cu"
#include "pages.cu"
#include "judge.cu"
#include "rounds.cu"
#include "predict.cu"
#include "links.cu"
#include "metrics.cu"
#include "custom.cu"

#include "ordered/kernels.cuh"
#include "sorted_search/kernels.cuh"
#include "shap/kernels.cuh"
