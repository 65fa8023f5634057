"""Each file declares some causes, with the edits that reproduce them."""
