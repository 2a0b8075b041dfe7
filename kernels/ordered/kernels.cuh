// Sorting, and the losses and metrics that depend on the order of rows.
#pragma once

#include "sort.cu"
#include "scan.cu"
#include "queries.cu"
#include "ranking_metrics.cu"
#include "lambdas.cu"
#include "cox.cu"
