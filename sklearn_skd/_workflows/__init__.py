"""Loops around the tests: samples, searches, holdouts, batches and power studies."""
