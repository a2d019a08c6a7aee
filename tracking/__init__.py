"""Runs, traces and the registry of versions, in MLflow."""
