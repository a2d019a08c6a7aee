"""The jobs around a judge."""
