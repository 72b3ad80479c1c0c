slice_name: Latest loads
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [finished_at, runs_added, runs_updated, points_added, files_quarantined, rejected]
  order_by_cols: ['["ingest_id", false]']
  row_limit: 1000
  show_cell_bars: false
  allow_render_html: false
  table_timestamp_format: '%Y-%m-%d %H:%M:%S'
  column_config:
    points_added: {d3NumberFormat: ',d', d3SmallNumberFormat: ',d'}
uuid: f6ba0ebb-86d3-53f6-86cb-26300bd9c871
dataset_uuid: d4e6de40-5fe9-5e27-84cc-64960e9d968b
version: 1.0.0
