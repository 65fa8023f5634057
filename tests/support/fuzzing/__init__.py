"""Hostile packages and outputs, and the readers that they are fed to."""
