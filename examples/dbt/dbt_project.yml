name: training
profile: training
flags:
  send_anonymous_usage_stats: false
models:
  training:
    # A view would work only where the catalog is attached.
    +materialized: table
