table_name: run_findings
description: One row per thing a person should know about a run.
schema: main
sql: |
  select
      run, severity, kind, step, message,
      case severity when 'error' then 1 when 'warning' then 2 else 3 end as urgency
  from findings
filter_select_enabled: true
columns:
- {column_name: run, type: VARCHAR, groupby: true, filterable: true}
- {column_name: severity, type: VARCHAR, groupby: true, filterable: true}
- {column_name: kind, type: VARCHAR, groupby: true, filterable: true}
- {column_name: step, type: BIGINT, groupby: true, filterable: true}
- {column_name: message, type: VARCHAR, groupby: true, filterable: true}
- {column_name: urgency, type: BIGINT, groupby: true, filterable: true}
metrics:
- {metric_name: problems, expression: count(*) filter (where severity <> 'info')}
uuid: 38aa25e3-9131-5ba7-908f-05af974bb15a
database_uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
