// The CUDA build: what NVRTC compiles.
#include "../types.cuh"
#include "cuda.cuh"
#include "../kernels.cuh"
