"""MPdist profiles on the CPU."""
