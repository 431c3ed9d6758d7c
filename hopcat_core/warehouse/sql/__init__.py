"""SQL for values, hash keys and common clauses, the same on every engine."""
