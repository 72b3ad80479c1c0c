database_name: runlake
sqlalchemy_uri: duckdb:////path/to/lake/runlake.duckdb
expose_in_sqllab: true
allow_dml: false
extra:
  engine_params:
    connect_args: {read_only: true}
uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
