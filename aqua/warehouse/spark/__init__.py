"""Spark, through Spark Connect."""

from aqua.warehouse.spark.adapter import Spark

__all__ = ["Spark"]
