"""From a model to its coefficients and scores, on any engine."""
