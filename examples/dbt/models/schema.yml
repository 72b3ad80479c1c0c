sources:
  - name: runlake
    database: runlake
    schema: main
    tables:
      - name: runs
      - name: hyperparameters

models:
  - name: leaderboard
    description: One row per run that is no copy, with its learning rate and its losses.
    columns:
      - name: run_id
        data_tests: [unique, not_null]
