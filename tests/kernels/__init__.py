"""Each stage of the kernels against the reference, on every build."""
