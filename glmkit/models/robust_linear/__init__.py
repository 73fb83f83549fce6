"""Linear regression by M-estimation, which outlying responses cannot sway."""
