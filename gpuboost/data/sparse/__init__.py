"""Cuts and bins for sparse matrices, at a cost that follows their stored entries."""
