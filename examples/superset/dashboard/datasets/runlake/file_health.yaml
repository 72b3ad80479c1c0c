table_name: file_health
description: One row per candidate file.
schema: main
sql: |
  select path, status, coalesce(format, 'none') as format, reason, rejected
  from files
filter_select_enabled: true
columns:
- {column_name: path, type: VARCHAR, groupby: true, filterable: true}
- {column_name: status, type: VARCHAR, groupby: true, filterable: true}
- {column_name: format, type: VARCHAR, groupby: true, filterable: true}
- {column_name: reason, type: VARCHAR, groupby: true, filterable: true}
- {column_name: rejected, type: BIGINT, groupby: true, filterable: true}
metrics:
- {metric_name: files, expression: count(*)}
- {metric_name: rejected_rows, expression: sum(rejected)}
- {metric_name: quarantined, expression: count(*) filter (where status = 'quarantined')}
uuid: e431efd4-2113-5842-8c23-9b67cc0984ed
database_uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
