// The lockstep build: the kernels and their CUDA primitives, on the host.
#include "types.cuh"

#include "exports.h"

#include "platform/cuda.cuh"

#include "kernels.cuh"
