name: peer
version: "1.0"
config-version: 2
profile: peer
flags:
  send_anonymous_usage_stats: false
models:
  peer:
    +materialized: incremental
    +pre-hook: "SET work_mem = '256MB'; SET jit = off"
    stg_customer: {+materialized: table, +unlogged: true}
    stg_orders: {+materialized: table, +unlogged: true}
