"""What several adapters need. `opgauge.engines` names the public part, which needs no torch."""
