training:
  target: local
  outputs:
    local:
      type: duckdb
      # The models get a database of their own, because every load replaces the catalog.
      path: training.duckdb
      attach:
        - path: "{{ env_var('RUNLAKE_WAREHOUSE', 'lake') }}/runlake.duckdb"
          alias: runlake
          read_only: true
