"""A simulated task and simulated models, for comparing searches at no cost."""
