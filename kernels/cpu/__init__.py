"""CPU kernels: numba, explicit vector lanes and a thread pool."""
