{{ automate_dv.hub(src_pk='customer_hk', src_nk='customer_id', src_ldts='load_date', src_source='record_source',
                   source_model=['stg_customer', 'stg_orders']) }}
