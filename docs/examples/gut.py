"""Do the gut microbes of lean and obese people differ, at equal age, sex and nationality?"""

import argparse

import pandas as pd

from sklearn_skd import EnergyTwoSampleTest, compare_factors, two_sample_test

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="atlas1006 as a CSV file: ten descriptive columns, then the taxa")
people = pd.read_csv(parser.parse_args().file)

factors = ["age", "sex", "nationality", "bmi_group"]
people = people.dropna(subset=factors).drop_duplicates("subject").sample(frac=1, random_state=0)
counts = people.iloc[:, 10:]
shares = counts.div(counts.sum(axis=1), axis=0)

table = shares.join(people[["age", "sex", "nationality"]])
lean, obese = (table[people["bmi_group"] == group] for group in ("lean", "obese"))
print(two_sample_test(lean, obese, covariates=["age", "sex", "nationality"], random_state=0))

bray_curtis = EnergyTwoSampleTest("braycurtis", n_permutations=999)
terms = pd.DataFrame(compare_factors(shares, people[factors], bray_curtis, random_state=0))
print(terms[["name", "explained", "pvalue"]].round(4).to_string(index=False))
