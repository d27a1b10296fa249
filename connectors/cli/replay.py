"""`shapewatch replay`."""
