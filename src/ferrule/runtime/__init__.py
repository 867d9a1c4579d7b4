"""Carry out a run: ask the model, check its calls and run them."""
