load_from:
  - python_module:
      module_name: hopcat_dagster.demo.code_location
      attribute: defs
      location_name: hopcat
