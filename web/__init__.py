"""The gate service and the review page."""
