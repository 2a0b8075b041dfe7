// The vocabulary of the kernels. Python reads the constants, enums and structs of the files below
// (gpuboost/backend/abi.py), so keep to their plain forms: no methods, arrays or defaults, and no
// struct with alignas inside another.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#include "types/data.cuh"
#include "types/targets.cuh"
#include "types/trees.cuh"
#include "types/growth.cuh"
#include "types/ordered.cuh"
#include "types/sorted_search.cuh"
#include "types/sparse.cuh"
#include "types/custom.cuh"
#include "types/shap.cuh"
