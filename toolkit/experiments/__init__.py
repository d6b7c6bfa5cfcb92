"""Comparisons of classifiers, and the papers' experiments."""
