"""Backends: they compute, and keep per-window caches that can be rebuilt from the points."""
