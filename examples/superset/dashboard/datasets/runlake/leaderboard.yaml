table_name: leaderboard
description: One row per run, less copies and superseded trainings.
schema: main
sql: |
  select run, status, last_step, progress, final_loss, best_eval_loss, points
  from runs
  where duplicate_of is null and not superseded
filter_select_enabled: true
columns:
- {column_name: run, type: VARCHAR, groupby: true, filterable: true}
- {column_name: status, type: VARCHAR, groupby: true, filterable: true}
- {column_name: last_step, type: BIGINT, groupby: true, filterable: true}
- {column_name: progress, type: DOUBLE, groupby: true, filterable: true}
- {column_name: final_loss, type: DOUBLE, groupby: true, filterable: true}
- {column_name: best_eval_loss, type: DOUBLE, groupby: true, filterable: true}
- {column_name: points, type: BIGINT, groupby: true, filterable: true}
metrics:
- {metric_name: runs, expression: count(*)}
- {metric_name: total_points, expression: sum(points)}
uuid: c8bea45b-dbd9-5654-bd99-ad0e367c6580
database_uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
