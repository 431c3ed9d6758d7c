"""What was done: each table's state, the entries that reverse a load, and the undo."""
