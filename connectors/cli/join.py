"""`shapewatch join`."""
