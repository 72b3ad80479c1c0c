slice_name: Evaluation loss
viz_type: echarts_timeseries_line
params:
  viz_type: echarts_timeseries_line
  x_axis: step
  metrics: [mean_loss]
  groupby: [run]
  adhoc_filters:
  - {expressionType: SIMPLE, clause: WHERE, subject: split, operator: ==, comparator: eval}
  limit: 20
  order_desc: false
  row_limit: 50000
  truncate_metric: true
  show_empty_columns: true
  show_legend: true
  legendType: scroll
  legendOrientation: top
  rich_tooltip: true
  x_axis_title: step
  x_axis_title_margin: 30
  y_axis_format: .3~f
  truncateXAxis: true
  truncateYAxis: true
  markerEnabled: true
  markerSize: 2
uuid: 4e9e3bd2-7580-5e2e-b24b-f0d56b6ce901
dataset_uuid: 1397fe19-a39c-5ef6-8f4c-ef45c360d04e
version: 1.0.0
