"""Absorbed fixed effects and instruments."""
