"""examples/fashion_mlp.vt as a user of each peer would write it, with speed in mind."""
