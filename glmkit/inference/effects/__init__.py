"""What a fit says of its variables: marginal effects and means, curves and ratios."""
