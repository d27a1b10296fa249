"""The DTW scan. `plan`, `rounds`, `settle` and `exact` serve every backend."""
