"""Cumulative link models, for a response whose classes have an order."""
