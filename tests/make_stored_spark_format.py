"""Write tests/data/spark_format_N, the two tables of a Spark fit in the current stored format.

Run it when a format is first released, and keep the earlier folders: python tests/make_stored_spark_format.py
"""

import os
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from support import COVARIATES, campaign

import duckipw
from duckipw.engines.spark import answers, warehouse

if __name__ == "__main__":
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    answers.QUICK_ROWS = 0
    with tempfile.TemporaryDirectory() as folder:
        spark = SparkSession.builder.master("local[1]").config("spark.sql.warehouse.dir", folder).getOrCreate()
        spark.createDataFrame(campaign(400)).createTempView("events")
        fit = duckipw.fit(spark, "events", into="kept", treatment="z", covariates=COVARIATES, outcome="y")
        kept = Path(__file__).parent / "data" / f"spark_format_{warehouse.FORMAT_VERSION}"
        kept.mkdir()
        for table in (fit.stored.table, fit.stored.model):
            pq.write_table(spark.table(table.sql).toArrow(), kept / f"{table.name}.parquet", compression="zstd")
        spark.stop()
