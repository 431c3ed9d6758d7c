name: shop
connections:
  crm: sqlite:///data/sources/crm.sqlite
  till: sqlite:///data/sources/till.sqlite
groups:
  sales:
    data_vault: [models/vault.yaml]
    business_vault: [models/business.yaml]
    dimensional: [models/mart.yaml]
    gate: {hold: affected} # drift holds the tables that it reaches, and the rest load
    quality:
      sources:
        customer: {not_null: [name]}
      targets:
        fct_sales: {column: amount, min: 0}
    # schedules: {harvest: "*/15 * * * *", wave: "0 5 * * *"}
# notify: {webhook: "${SLACK_WEBHOOK}"}
