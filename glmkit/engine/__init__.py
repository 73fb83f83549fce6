"""The one IRLS loop, and the problems that are handed to it."""
