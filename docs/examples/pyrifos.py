"""In which weeks do the animals of a ditch depend on its dose of an insecticide?"""

import argparse

import numpy as np
import pandas as pd

from sklearn_skd import independence_test

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="pyrifos as a CSV file: ditch, week, dose, then the species")
ditches = pd.read_csv(parser.parse_args().file)

for week, rows in ditches.groupby("week"):
    species = rows.drop(columns=["ditch", "week", "dose"])
    log_dose = np.log(rows["dose"] + 0.05)  # half the lowest dose keeps the controls
    print(f"week {week:>3g}: p = {independence_test(species, log_dose, random_state=0).pvalue:.2g}")
