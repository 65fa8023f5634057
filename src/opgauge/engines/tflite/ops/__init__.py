"""Each file has `TRANSLATIONS`: pairs of an op's name and a function from values to values."""
