"""The one way to reach a model: limits, retries, the call cache and the ledger."""
