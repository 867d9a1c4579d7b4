"""A small program that stands between ferrule and each command, so that cleaning up outlives ferrule itself.

It runs outside the sandbox, as a top-level package, and imports only what starts quickly from the standard library.
"""
