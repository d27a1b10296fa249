"""`shapewatch watch`."""
