"""From R's formula syntax and a frame to the columns of a model."""
