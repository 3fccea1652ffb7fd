"""Checks the CUDA back end on a machine that has a GPU and nothing else of ours."""
