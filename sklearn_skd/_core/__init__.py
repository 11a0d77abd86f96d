"""From rows and a plan to a result: Grams, calibration, the permutation loop and p-values."""
