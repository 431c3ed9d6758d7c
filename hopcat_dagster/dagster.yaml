# The Dagster instance of `hopcat run`, `hopcat dev` and `dagster dev`.
telemetry:
  enabled: false
concurrency:
  pools: # one wave at a time
    default_limit: 1
    granularity: run
run_queue:
  dequeue_interval_seconds: 1
compute_logs: # hopcat logs through Dagster's events, and capturing stdout costs each step two processes
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor:
    purge_after_days:
      skipped: 1
python_logs: # the UI has every event; the terminal needs only the failures
  python_log_level: INFO
