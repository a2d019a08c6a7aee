"""A tune of a project: planned, searched, measured on the test split, and recorded."""
