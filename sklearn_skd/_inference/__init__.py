"""Effect sizes, their intervals, and the limit law."""
