"""The back end made of stock MLX operations, which the Metal and CPU kernels build on."""
