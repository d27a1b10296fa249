"""Major extrema, found one point at a time."""
