"""Why outputs are outside their bound: a search for the edits under which they would be inside."""
