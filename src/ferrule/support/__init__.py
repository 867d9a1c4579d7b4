"""Help with threads, files, YAML and text. None of it knows what an agent is."""
