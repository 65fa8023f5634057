"""Each file has `TRANSLATIONS`: pairs of an op's name and a function of the `Nets` and arrays."""
