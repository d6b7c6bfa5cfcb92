"""Problem in, Solution out."""
