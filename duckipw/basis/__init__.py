"""Curves, products and targeting rules beyond a model's own terms, and the regressions on them. Arrays in and out."""
