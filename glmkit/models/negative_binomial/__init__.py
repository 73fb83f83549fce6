"""Negative binomial regression with theta estimated."""
