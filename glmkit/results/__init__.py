"""What a model supplies to the toolbox: coefficients, predictions, a likelihood and scores."""
