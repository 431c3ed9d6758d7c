load_from:
  - grpc_server:
      host:
        env: HOPCAT_CODE_HOST
      port:
        env: HOPCAT_CODE_PORT
      location_name: hopcat
