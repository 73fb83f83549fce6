"""One module for each suite, with its list of WORKLOADS."""
