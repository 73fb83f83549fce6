"""The Tweedie likelihood, with the power given or estimated."""
