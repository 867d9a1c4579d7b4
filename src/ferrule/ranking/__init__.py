"""Rank texts against a query, by their words and by their meaning. Nothing here knows what the texts describe."""
