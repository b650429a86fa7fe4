"""YAIB's preprocessing of one fold, with its history features: peer_yaib.py FOLDER"""

import sys
from pathlib import Path

import gin
import polars as pl
from icu_benchmarks.data.constants import DataSegment
from icu_benchmarks.data.split_process_data import preprocess_data

folder = Path(sys.argv[1])
files = {
    DataSegment.dynamic: "dyn.parquet",
    DataSegment.static: "sta.parquet",
    DataSegment.outcome: "outc.parquet",
}
columns = {
    segment: [
        name for name in pl.read_parquet_schema(folder / files[segment]) if name not in ("stay_id", "time")
    ]
    for segment in (DataSegment.dynamic, DataSegment.static)
}
gin.bind_parameter("base_classification_preprocessor.generate_features", True)
data = preprocess_data(
    folder, files, vars={"GROUP": "stay_id", "SEQUENCE": "time", "LABEL": "label", **columns}
)
tables = [split[DataSegment.features] for split in data.values()]
print(f"note: {sum(map(len, tables)):,} rows of {tables[0].width} columns")
