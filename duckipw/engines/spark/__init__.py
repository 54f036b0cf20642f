"""Fits on Apache Spark. Imported only when it is given a SparkSession."""

from duckipw.engines.spark.copies import SparkCopy
from duckipw.engines.spark.store import drop, fit, load, refit

__all__ = ["SparkCopy", "drop", "fit", "load", "refit"]
