"""Clouds that serve several vendors' models, each in its vendor's protocol, behind one login."""
