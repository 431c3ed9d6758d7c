"""What will be done. `steps.py` has the types, and `planner.py` works them out before anything is written."""
