"""Answers a `Turn` with a model or an agent, in no particular protocol."""
