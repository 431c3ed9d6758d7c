{{ automate_dv.stage(
    source_model={'src': 'customer'},
    derived_columns={'record_source': '!customer', 'load_date': 'CAST(now() AS timestamp)'},
    hashed_columns={
        'customer_hk': 'customer_id',
        'hashdiff': {'is_hashdiff': true, 'columns': ['name', 'email', 'phone', 'street', 'city', 'segment', 'born', 'credit']}
    }
) }}
