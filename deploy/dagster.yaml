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
run_launcher: # the default launcher, with a health check
  module: hopcat_dagster.launcher
  class: HeartbeatRunLauncher
  config:
    lost_after_seconds: 120
run_monitoring: # fails a run whose host is lost, which frees the queue
  enabled: true
  poll_interval_seconds: 20
  max_runtime_seconds: 43200
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
