"""Optimizers side by side, on the same rows and the same budget."""
