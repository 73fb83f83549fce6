"""How well predictions match the responses."""
