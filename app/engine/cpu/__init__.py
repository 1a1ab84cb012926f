"""Native kernels for Linux CPUs, run as operations in MLX's graph."""
