"""The terms s(), te() and ti(), each on a basis in which all its penalties are diagonal."""
