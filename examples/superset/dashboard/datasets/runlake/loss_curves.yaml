table_name: loss_curves
description: Finite losses of the runs that count real steps, on steps that all runs share.
schema: main
sql: |
  -- Superset breaks a line wherever another run has a step that this one lacks.
  -- So steps are rounded, by under 2%, and each run is interpolated at the steps of the others.
  with rounded as (
      select
          metrics.run,
          metrics.split,
          round(metrics.step, -cast(floor(log10(greatest(metrics.step, 30) / 30)) as integer)) as at_step,
          avg(metrics.value) as loss
      from metrics
      join runs on runs.run_id = metrics.run_id
      where metrics.metric = 'loss' and isfinite(metrics.value)
          and runs.step_unit = 'step' and runs.duplicate_of is null and not runs.superseded
      group by metrics.run, metrics.split, at_step
  ),

  segments as (
      select
          run,
          split,
          at_step,
          loss,
          lead(at_step, 1, at_step + 1) over (partition by run, split order by at_step) as next_step,
          lead(loss, 1, loss) over (partition by run, split order by at_step) as next_loss
      from rounded
  )

  select run, split, step, loss + (next_loss - loss) * (step - at_step) / (next_step - at_step) as loss
  from segments
  join (select distinct at_step as step from rounded) as steps on step >= at_step and step < next_step
filter_select_enabled: true
columns:
- {column_name: run, type: VARCHAR, groupby: true, filterable: true}
- {column_name: split, type: VARCHAR, groupby: true, filterable: true}
- {column_name: step, type: BIGINT, groupby: true, filterable: true}
- {column_name: loss, type: DOUBLE, groupby: true, filterable: true}
metrics:
- {metric_name: mean_loss, expression: avg(loss)}
uuid: 1397fe19-a39c-5ef6-8f4c-ef45c360d04e
database_uuid: 73682483-f61b-5676-a2f6-e4a4890db64c
version: 1.0.0
