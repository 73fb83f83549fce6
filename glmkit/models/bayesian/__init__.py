"""Bayesian linear and generalised linear models."""
