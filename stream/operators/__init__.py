"""The operators: each decides what to compute next, and what wins."""
