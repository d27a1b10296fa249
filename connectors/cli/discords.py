"""`shapewatch discords`."""
