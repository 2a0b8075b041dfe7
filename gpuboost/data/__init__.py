"""From the arrays that users pass to the bins and labels that kernels read."""
