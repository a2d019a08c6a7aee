"""The jobs around a judge: bulk gating, growing the benchmark, and the weekly cycle."""
