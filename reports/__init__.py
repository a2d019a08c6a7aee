"""Results, and the pages, plots and sentences that show them."""
