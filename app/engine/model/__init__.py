"""mlx-lm's own models, loaded and taught to take trees."""
