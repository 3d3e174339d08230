"""numba and BLAS routines on plain arrays."""
