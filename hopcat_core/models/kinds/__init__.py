"""What each table kind is: its type, columns, checks and meaning, and how YAML spells it.

`Table` has the members that a kind may override. `warehouse/kinds/` has how each kind loads.
"""
