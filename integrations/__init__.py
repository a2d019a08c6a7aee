"""rart inside other tools, and theirs inside rart."""
