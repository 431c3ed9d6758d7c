scd2:
  customer_history:
    description: Each customer's versions, with the time in which they held.
    satellites: [sat_customer]
  order_history:
    satellites: [sat_order, sat_shipment]
  product_history:
    satellites: [sat_product]
tables:
  sales_lines:
    description: Each order line with its customer and amount.
    sql: |
      SELECT o.order_id, l.line_no, c.customer_id, p.sku, o.ordered_at,
             s.quantity, s.quantity * s.unit_price AS amount
      FROM {{ ref('lnk_order_line') }} AS l
      JOIN {{ ref('sat_order_line') }} AS s ON s.order_line_hk = l.order_line_hk
      JOIN {{ ref('order_history') }} AS o ON o.order_hk = l.order_hk AND o.valid_to > DATE '9999-01-01'
      JOIN {{ ref('lnk_order_customer') }} AS oc ON oc.order_hk = l.order_hk
      JOIN {{ ref('hub_customer') }} AS c ON c.customer_hk = oc.customer_hk
      JOIN {{ ref('hub_product') }} AS p ON p.product_hk = l.product_hk
