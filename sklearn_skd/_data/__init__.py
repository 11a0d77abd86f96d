"""Data as people hold it, turned into numbers and codes."""
