"""`shapewatch match`."""
