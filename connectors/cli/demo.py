"""`shapewatch demo`."""
