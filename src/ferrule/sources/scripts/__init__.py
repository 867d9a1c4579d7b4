"""Tool files that carry their dependencies in a PEP 723 block. Each runs in its own environment and process."""
