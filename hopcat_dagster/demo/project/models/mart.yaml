dimensions:
  dim_customer:
    from: customer_history
    key: [customer_id]
    type: 2
    effective: valid_from
    attributes: [name, email, phone, city]
  dim_product:
    from: product_history
    key: [sku]
    order_by: [valid_from]
    attributes: [name, category, list_price]
  dim_date:
    calendar: {start: 2020-01-01, end: 2039-12-31}
facts:
  fct_sales:
    from: sales_lines
    dimensions:
      - dim_customer
      - dim_product
      - ordered: {dimension: dim_date, key: ordered_at}
    as_of: ordered_at
    grain: [order_id, line_no]
    measures: [quantity, amount]
    process: [Sales]
