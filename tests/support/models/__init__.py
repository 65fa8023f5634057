"""Small model files, and faults to plant in them. None of this uses the importers."""
