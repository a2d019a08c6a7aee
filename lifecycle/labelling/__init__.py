"""Getting labels: picking items, rating them in batches, and reading what they show."""
