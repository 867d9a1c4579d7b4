__version__ = "0.1.0"
"""The installed version of ferrule."""
USER_AGENT = f"ferrule/{__version__}"
