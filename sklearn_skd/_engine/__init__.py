"""The permutation engine: plain arrays in and out."""
