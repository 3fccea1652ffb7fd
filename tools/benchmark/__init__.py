"""Times Voltaic beside its peers. `tools/bench` runs it."""
