"""Agents and skills that are written in Markdown."""
