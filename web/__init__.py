"""What rart serves over HTTP."""
