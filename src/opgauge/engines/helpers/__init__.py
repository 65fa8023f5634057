"""What several adapters need: reading options, size limits, and a method as a torch program."""
