# A Dagster instance whose history is in PostgreSQL. Put it in DAGSTER_HOME on every host.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL # postgresql+psycopg2://user:password@host/dagster
telemetry:
  enabled: false
concurrency:
  pools:
    default_limit: 1
    granularity: run
run_queue:
  dequeue_interval_seconds: 1
run_monitoring: # frees the pool when a run's host is lost
  enabled: true
  max_runtime_seconds: 43200
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
