"""`shapewatch run`."""
