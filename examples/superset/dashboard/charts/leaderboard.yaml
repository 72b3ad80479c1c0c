slice_name: Leaderboard
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [run, status, best_eval_loss, final_loss, last_step, progress]
  order_by_cols: ['["best_eval_loss", true]']
  row_limit: 1000
  show_cell_bars: false
  allow_render_html: false
  column_config:
    best_eval_loss: {d3NumberFormat: .4f, d3SmallNumberFormat: .4f}
    final_loss: {d3NumberFormat: .4f, d3SmallNumberFormat: .4f}
    last_step: {d3NumberFormat: ',d', d3SmallNumberFormat: ',d'}
    progress: {d3NumberFormat: .0%, d3SmallNumberFormat: .0%}
uuid: d464abd3-8721-5ec7-8f64-609c7660a332
dataset_uuid: c8bea45b-dbd9-5654-bd99-ad0e367c6580
version: 1.0.0
