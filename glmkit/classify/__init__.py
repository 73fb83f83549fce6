"""The arithmetic of classifiers."""
