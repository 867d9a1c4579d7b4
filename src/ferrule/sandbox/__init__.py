"""Run commands and code where they can do little harm."""
