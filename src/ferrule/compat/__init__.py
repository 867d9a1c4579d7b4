"""Other systems' plugin formats, converted to ferrule's at this edge."""
