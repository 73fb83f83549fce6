"""Ridge regression for any family."""
