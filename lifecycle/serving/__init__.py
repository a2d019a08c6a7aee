"""The approved judges at work: the gate over a file, on Ray, and as a service."""
