"""Kernel regression for any family."""
