"""Places that tools come from."""
