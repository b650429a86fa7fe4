"""A hospital's own tables, as CSV, Excel or Parquet files. params.yaml maps all of them."""

from wardflow.icu.sources.exports.format import MappedFormat


class Table(MappedFormat):
    name = "table"
    has_local_codes = True


FORMAT = Table()
