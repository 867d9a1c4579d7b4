"""ferrule joins any tool to any model."""
