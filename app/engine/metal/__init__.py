"""Tree kernels for Apple GPUs, each used only after it has proved itself on this Mac."""
