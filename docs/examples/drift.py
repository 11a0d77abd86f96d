"""Has a table drifted, and where? Real patients, with two faults put into the second half."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from sklearn_skd import compare_features, two_sample_test
from sklearn_skd.plot import FeaturesDisplay, NullDistributionDisplay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", metavar="PNG", help="save a picture")
arguments = parser.parse_args()

patients = load_diabetes(as_frame=True, scaled=False).data.astype({"sex": "category"})
reference, current = train_test_split(patients, test_size=0.5, random_state=1)
print(
    "Before the faults: p =", round(two_sample_test(reference, current, random_state=0).pvalue, 2)
)

# A blood pressure gauge reads 6 too high, and a laboratory loses one result in eight.
lost = np.arange(len(current)) % 8 == 0
current = current.assign(bp=current["bp"] + 6, s5=current["s5"].mask(lost))
result = two_sample_test(reference, current, random_state=0)
print(result)

both = pd.concat([reference.assign(half="reference"), current.assign(half="current")])
table = pd.DataFrame(compare_features(both, "half", reference="reference", random_state=0))
print("Drifted:", *table.query("pvalue_adjusted <= 0.05")["name"])

if arguments.plot:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    NullDistributionDisplay.from_estimator(result, ax=left)
    FeaturesDisplay(table).plot(right)
    figure.savefig(arguments.plot)
