"""Nearest neighbours on the CPU: witnesses for most windows, a scan for the rest."""
