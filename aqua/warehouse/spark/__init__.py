"""Spark, through Spark Connect."""

import warnings

# The client gives this as it is imported. Aqua hands it no pandas frames, and takes none.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
warnings.filterwarnings("ignore", ".RETRIES_EXCEEDED", UserWarning)  # an error follows it

from aqua.warehouse.spark.adapter import Spark  # noqa: E402

__all__ = ["Spark"]
