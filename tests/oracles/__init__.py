"""Brute force, straight from the definitions. Nothing here imports shapewatch."""
