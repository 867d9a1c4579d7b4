"""Find tools and models by name."""
