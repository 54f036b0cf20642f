"""Newton's method. Arrays in, records out, and no database."""
