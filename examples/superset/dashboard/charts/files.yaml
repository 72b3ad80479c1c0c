slice_name: Files by status
viz_type: table
params:
  viz_type: table
  query_mode: aggregate
  groupby: [status, format]
  metrics: [files, rejected_rows]
  row_limit: 1000
  order_desc: true
  show_cell_bars: false
  allow_render_html: false
uuid: a98f4489-55ce-5bde-8ae2-4412bcfdc21a
dataset_uuid: e431efd4-2113-5842-8c23-9b67cc0984ed
version: 1.0.0
