"""`shapewatch snippets`."""
