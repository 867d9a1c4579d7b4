"""Jarvis: tool classes, platforms and settings."""
