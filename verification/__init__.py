"""Theorem checks, proofs and the solver checker: arrays and Models in, records out."""
