"""Do boys and girls grow differently? The Berkeley growth curves, and their velocities."""

import argparse

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.pipeline import make_pipeline

from sklearn_skd import FunctionalEmbedding, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd.plot import CurvesDisplay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="a CSV file with the columns sex, age_1, age_1.25, ..., age_18")
parser.add_argument("--plot", metavar="PNG", help="save a picture")
arguments = parser.parse_args()

children = pd.read_csv(arguments.file)
heights = children.filter(like="age_")
if "sex" not in children or heights.empty:
    parser.error("the first line must name the columns sex and age_..., between commas")
ages = heights.columns.str.removeprefix("age_").astype(float)
samples = [group for _, group in heights.groupby(children["sex"])]

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for derivative, name in enumerate(["Height (cm)", "Velocity (cm a year)"]):
    test = make_pipeline(FunctionalEmbedding(ages, derivative), SupKernelTwoSampleTest())
    result = two_sample_test(*samples, estimator=test, random_state=0)
    low, high = result.confidence_interval()
    display = CurvesDisplay.from_estimator(
        result, heights, children["sex"], xlabel="Age", ylabel=name, ax=axes[derivative]
    )
    differing = ages[abs(display.difference) > display.half_width]
    print(f"{name}: p = {result.pvalue}, distance {result.distance:.2f} ({low:.2f} to {high:.2f})")
    print("  the means differ at ages", *(f"{age:g}" for age in differing))
if arguments.plot:
    figure.savefig(arguments.plot)
