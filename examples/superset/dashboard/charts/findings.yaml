slice_name: Findings
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [run, severity, kind, message]
  order_by_cols: ['["urgency", true]', '["run", true]']
  row_limit: 1000
  show_cell_bars: false
  allow_render_html: false
  column_config:
    run: {columnWidth: 130}
uuid: fb98225e-a1a2-50c0-9274-b548e1aa2e44
dataset_uuid: 38aa25e3-9131-5ba7-908f-05af974bb15a
version: 1.0.0
