"""Batches judged against a reference: what is measured, and what is ordinary."""
