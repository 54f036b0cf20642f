"""The databases that hold fits and run their queries."""
