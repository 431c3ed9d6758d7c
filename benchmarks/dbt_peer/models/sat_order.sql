{{ automate_dv.sat(src_pk='order_hk', src_hashdiff='hashdiff',
                   src_payload=['ordered_at', 'status', 'channel', 'quantity', 'amount', 'note'],
                   src_ldts='load_date', src_source='record_source', source_model='stg_orders') }}
