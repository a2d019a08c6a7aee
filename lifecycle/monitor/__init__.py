"""The weekly cycle: sample, rate, check for drift, retune, and look back."""
