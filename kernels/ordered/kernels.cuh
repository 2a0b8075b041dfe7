// Sorting, and the losses and metrics that depend on the order of rows.
#pragma once
