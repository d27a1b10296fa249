"""Alerts on the CPU: gauges score each window, and learn how high their scores usually go."""
