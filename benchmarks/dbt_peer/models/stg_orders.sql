{{ automate_dv.stage(
    source_model={'src': 'orders'},
    derived_columns={'record_source': '!orders', 'load_date': 'CAST(now() AS timestamp)'},
    hashed_columns={
        'order_hk': 'order_id',
        'customer_hk': 'customer_id',
        'order_customer_hk': ['order_id', 'customer_id'],
        'hashdiff': {'is_hashdiff': true, 'columns': ['ordered_at', 'status', 'channel', 'quantity', 'amount', 'note']}
    }
) }}
