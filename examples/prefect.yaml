# Runs runlake's flow on a Prefect work pool. Set the paths below, then from this folder:
#
#   prefect work-pool create runlake --type process
#   prefect deploy --all
#   prefect worker start --pool runlake
#
# The worker needs runlake installed, and the logs and the warehouse mounted.
name: runlake

# The flow is imported from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: training-logs
    entrypoint: runlake.pipelines.flows.ingest_flow
    # Prefect stores these as they are. Give passwords to the worker instead, in PGPASSWORD or AWS_* variables.
    parameters:
      paths:
        - /mnt/experiments
      warehouse: /srv/runlake/lake
    schedules:
      - interval: 600
    # A load that comes due while one is running is cancelled, so that none queue up.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: runlake
