"""A formula for each op: its textbook maths, with no bounds and no faults in it."""
