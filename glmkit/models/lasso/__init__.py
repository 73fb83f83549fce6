"""The lasso and the elastic net, for any family."""
