"""Edits that misread a weight format, for the causes that name them.

None of them knows a format. Each is put in terms of roles, pieces and numbers, and so reaches
every format that has those, one that is added later too.
"""
