"""Numerical kernels, from arrays to arrays."""
