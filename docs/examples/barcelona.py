"""Did Barcelona's daily maximum temperatures change from 1944-1981 to 1982-2019?"""

import argparse
import calendar
import csv
import datetime
import fileinput

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_skd import (
    EnergyTwoSampleTest,
    FunctionalEmbedding,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)

YEARS, DAYS = np.arange(1944, 2020), np.arange(1, 366)
MONTHS = np.repeat(np.arange(1, 13), [calendar.monthrange(2001, m)[1] for m in range(1, 13)])


def read_days(path):
    """Yield each day that has a sound measurement, and its maximum in °C."""
    with fileinput.hook_compressed(path, "r", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restval="")
        reader.fieldnames = [name.strip().upper() for name in reader.fieldnames or ()]
        if not {"DATE", "TMAX"} <= set(reader.fieldnames):
            raise ValueError("the first line must name the columns DATE and TMAX, between commas")
        for row in reader:
            date, value = row["DATE"].strip(), row["TMAX"].strip()
            flagged = "".join(row.get("TMAX_ATTRIBUTES", "").split(",")[1:2]).strip()
            if value.upper() in ("", "NA", "NAN", "-9999") or flagged:
                continue
            try:
                day, tenths = datetime.date.fromisoformat(date), float(value)
                if tenths % 1 or abs(tenths) > 700 or None in row:
                    raise ValueError
            except ValueError:
                raise ValueError(
                    f"line {reader.line_num} has DATE {date!r} and TMAX {value!r}. As in NOAA's "
                    "file, write YYYY-MM-DD and whole tenths of °C, one field for each column"
                ) from None
            yield day, tenths / 10


def read_years(path):
    """Return the years that are at least half observed, and their curves of 365 days."""
    curves = np.full((len(YEARS), len(DAYS)), np.nan)
    for day, degrees in read_days(path):
        if YEARS[0] <= day.year <= YEARS[-1] and (day.month, day.day) != (2, 29):
            place = day.year - YEARS[0], day.replace(year=2001).timetuple().tm_yday - 1
            if not np.isnan(curves[place]) and curves[place] != degrees:
                raise ValueError(f"{day} has two values. Keep the rows of one station")
            curves[place] = degrees
    kept = np.isnan(curves).mean(axis=1) < 0.5
    if min(np.bincount(YEARS[kept] >= 1982, minlength=2)) < 4:
        raise ValueError("each period, 1944-1981 and 1982-2019, needs at least 4 observed years")
    return YEARS[kept], FunctionalEmbedding(DAYS).fit(curves[kept]).curves(curves[kept])[..., 0]


def report(earlier, later):
    print(f"{len(earlier)} years of 1944-1981 against {len(later)} of 1982-2019\n")
    tests = {
        "SKD, the paper's recipe": SupKernelTwoSampleTest.from_paper(),
        "GKD": MedianKernelTwoSampleTest(),
        "Energy test": EnergyTwoSampleTest(),
    }
    for name, test in tests.items():
        result = two_sample_test(earlier, later, estimator=test, random_state=0)
        print(f"{name:<24} statistic {result.statistic:<9.5g} p = {result.pvalue:.4f}")
    result = two_sample_test(earlier, later, random_state=0)
    low, high = result.confidence_interval()
    print(f"\n{result}\n  95% interval {low:.3f} to {high:.3f}\n")

    change = later.mean(axis=0) - earlier.mean(axis=0)
    by_month = {calendar.month_name[m]: change[m == MONTHS].mean() for m in range(1, 13)}
    month = max(by_month, key=lambda name: abs(by_month[name]))
    print(
        f"The later years are {'warmer' if change.mean() > 0 else 'cooler'} by "
        f"{abs(change.mean()):.2f} °C, from a mean of {earlier.mean():.1f} °C.\n"
        f"The change is largest in {month}: {by_month[month]:+.2f} °C."
    )


def draw(years, curves, path):
    from sklearn_skd.plot import CurvesDisplay

    periods = np.where(years < 1982, "1944-1981", "1982-2019")
    smooth = uniform_filter1d(curves, 31, axis=1)  # single days are too noisy for a band
    label = "Daily maximum in Barcelona, 31-day mean (°C)"
    display = CurvesDisplay.from_estimator(FunctionalEmbedding(DAYS), smooth, periods, ylabel=label)
    for ax in display.ax_:
        ax.set_xticks(np.searchsorted(MONTHS, range(1, 13)) + 15, "JFMAMJJASOND")
    display.figure_.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="NOAA's daily summaries for SP000008181, as .csv or .csv.gz")
    parser.add_argument("--plot", metavar="PNG", help="save a picture (needs matplotlib)")
    arguments = parser.parse_args()
    try:
        years, curves = read_years(arguments.file)
    except (OSError, EOFError, ValueError, csv.Error) as error:
        parser.exit(1, f"Cannot read {arguments.file} as a UTF-8 CSV file of NOAA's: {error}.\n")
    report(curves[years < 1982], curves[years >= 1982])
    if arguments.plot:
        draw(years, curves, arguments.plot)
