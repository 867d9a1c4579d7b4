"""Measure whether a model uses tools as their author expects."""
