"""The smallest case of each bug in docs/findings.md. Each file has `CASES`, by the bug's name."""
