"""Ground truth: each paper's primal and dual in CVXPY, one module a paper.

These programs are written from the data and the parameters, never from `Problem`, so that a wrong
mapping there cannot agree with itself.
"""
