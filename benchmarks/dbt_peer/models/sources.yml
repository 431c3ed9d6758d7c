sources:
  - name: src
    tables: [{name: customer}, {name: orders}]
