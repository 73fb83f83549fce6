"""What is computed from an estimate: errors, tests, intervals, predictions and diagnostics."""
