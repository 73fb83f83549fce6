"""What is wrong with a fit, and which rows sway it."""
