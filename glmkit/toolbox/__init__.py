"""The methods that every fit has, and the path from a user's call to its data."""
