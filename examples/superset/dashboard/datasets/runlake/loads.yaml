table_name: loads
description: One row per load that changed something.
schema: main
sql: |
  select ingest_id, finished_at, runs_added, runs_updated, points_added, files_quarantined, rejected
  from ingests
filter_select_enabled: true
columns:
- {column_name: ingest_id, type: BIGINT, groupby: true, filterable: true}
- {column_name: finished_at, type: TIMESTAMP WITH TIME ZONE, is_dttm: true, groupby: true, filterable: true}
- {column_name: runs_added, type: BIGINT, groupby: true, filterable: true}
- {column_name: runs_updated, type: BIGINT, groupby: true, filterable: true}
- {column_name: points_added, type: BIGINT, groupby: true, filterable: true}
- {column_name: files_quarantined, type: BIGINT, groupby: true, filterable: true}
- {column_name: rejected, type: BIGINT, groupby: true, filterable: true}
metrics: []
uuid: d4e6de40-5fe9-5e27-84cc-64960e9d968b
database_uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
