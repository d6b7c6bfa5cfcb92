"""Losses, kernels, models, the shared Problem with its certificate, and the CVXPY references."""
