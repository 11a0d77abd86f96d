"""Run the three tests on real data that scikit-learn ships."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import train_test_split

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)

TESTS = {
    "SKD": SupKernelTwoSampleTest(),
    "GKD": MedianKernelTwoSampleTest(),
    "Energy": EnergyTwoSampleTest(),
}

tumours, benign = load_breast_cancer(return_X_y=True)
wines, cultivar = load_wine(return_X_y=True)
digits = load_digits().data
clean, other = train_test_split(digits, train_size=150, test_size=150, random_state=2)
noisy = (other + np.random.default_rng(0).normal(size=other.shape)).round().clip(0, 16)
questions = {
    "Do malignant and benign tumours differ?": (tumours[benign == 0], tumours[benign == 1]),
    "Do the wines of three cultivars differ?": [wines[cultivar == c] for c in range(3)],
    "Do two random sets of handwritten digits differ? (They should not.)": (clean, other),
    "And if a scanner adds faint noise to the second set?": (clean, noisy),
}

for question, samples in questions.items():
    print(question, f"{' vs '.join(str(len(sample)) for sample in samples)} rows")
    for name, test in TESTS.items():
        result = two_sample_test(*samples, estimator=test, random_state=0)
        verdict = "no evidence"
        if result.pvalue <= 0.05:
            verdict = f"they differ: {result.estimator.best_kernel_.description}"
        print(f"  {name:<7} p = {result.pvalue:.4f}  {verdict}")
    print()
