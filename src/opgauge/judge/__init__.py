"""The pass rules, and what a pass is worth. Never imports torch."""
