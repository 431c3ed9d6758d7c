{{ automate_dv.sat(src_pk='customer_hk', src_hashdiff='hashdiff',
                   src_payload=['name', 'email', 'phone', 'street', 'city', 'segment', 'born', 'credit'],
                   src_ldts='load_date', src_source='record_source', source_model='stg_customer') }}
