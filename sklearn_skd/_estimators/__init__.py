"""The tests, as scikit-learn estimators."""
