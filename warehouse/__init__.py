"""The warehouse: Parquet files, the manifests that list them, and the SQL views over them.

Validated rows go in through `writer.py`, which is the module to read first. DuckDB connections come out of `query/`,
and copies for BI tools out of `export/`. `storage/` has the file format and the commit protocol, and `views/` the SQL
of each published table.
"""
