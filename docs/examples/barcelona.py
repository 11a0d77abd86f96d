"""Did Barcelona's daily maximum temperatures change from 1944-1981 to 1982-2019?"""

import argparse
import calendar
import datetime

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
TO_CELSIUS = {"tenths": lambda t: t / 10, "C": lambda t: t, "F": lambda t: (t - 32) / 1.8}
# Generous limits in °C for Barcelona's maxima: of their median, which is near 20, and of any day.
TYPICAL, POSSIBLE = (12, 28), (-15, 50)


def read_days(path, unit):
    """Return each day that has a sound measurement, with its maximum in °C."""
    table = np.loadtxt(
        path, object, comments=None, delimiter=",", quotechar='"', encoding="utf-8-sig", ndmin=2
    )
    names = [name.strip().upper() for name in table[:1].ravel()]
    if not {"DATE", "TMAX"} <= set(names):
        raise ValueError("the first line must name the columns DATE and TMAX, between commas")
    days, values = [], []
    for fields in table[1:]:
        row = dict(zip(names, map(str.strip, fields), strict=True))
        flagged = "".join(row.get("TMAX_ATTRIBUTES", "").split(",")[1:2]).strip()
        if row["TMAX"].upper() in ("", "NA", "NAN", "-9999", "-9999.0") or flagged:
            continue
        try:
            days.append(datetime.date.fromisoformat(row["DATE"]))
            values.append(float(row["TMAX"]))
        except ValueError:
            raise ValueError(
                f"a row has DATE {row['DATE']!r} and TMAX {row['TMAX']!r}. As in NOAA's file, "
                "write YYYY-MM-DD and a plain number"
            ) from None
    if not days:
        raise ValueError("no day has a value of TMAX")
    return zip(days, in_celsius(days, np.array(values), unit), strict=True)


def in_celsius(days, values, unit):
    """Convert the values, and refuse those that Barcelona cannot have had."""
    median = np.median(values)
    fitting = [name for name, to in TO_CELSIUS.items() if TYPICAL[0] <= to(median) <= TYPICAL[1]]
    if unit not in fitting:
        raise ValueError(
            f"with --unit {unit}, a typical day's maximum is {TO_CELSIUS[unit](median):.1f} °C, "
            f"which is implausible. Try --unit {' or '.join(fitting or TO_CELSIUS)}"
        )
    degrees = TO_CELSIUS[unit](values)
    for day, value in zip(days, degrees, strict=True):
        if not POSSIBLE[0] <= value <= POSSIBLE[1]:
            raise ValueError(f"{day} has an implausible {value:.1f} °C. Correct it, or empty it")
    return degrees


def read_years(path, unit="tenths"):
    """Return the years that are at least half observed, and their curves of 365 days."""
    curves = np.full((len(YEARS), len(DAYS)), np.nan)
    for day, degrees in read_days(path, unit):
        if YEARS[0] <= day.year <= YEARS[-1] and (day.month, day.day) != (2, 29):
            place = day.year - YEARS[0], day.replace(year=2001).timetuple().tm_yday - 1
            if not np.isnan(curves[place]) and curves[place] != degrees:
                raise ValueError(f"{day} has two values. Keep the rows of one station")
            curves[place] = degrees
    kept = np.isnan(curves).mean(axis=1) < 0.5
    if min(np.bincount(YEARS[kept] >= 1982, minlength=2)) < 4:
        raise ValueError("each period, 1944-1981 and 1982-2019, needs at least 4 observed years")
    embedding = FunctionalEmbedding(DAYS, fill="interpolate")
    return YEARS[kept], embedding.fit(curves[kept]).curves(curves[kept])[..., 0]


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
    parser.add_argument(
        "--unit", choices=TO_CELSIUS, default="tenths", help="of TMAX (default: tenths of °C)"
    )
    parser.add_argument("--plot", metavar="PNG", help="save a picture (needs matplotlib)")
    arguments = parser.parse_args()
    try:
        years, curves = read_years(arguments.file, arguments.unit)
    except (OSError, EOFError, ValueError) as error:
        parser.exit(1, f"Cannot read {arguments.file} as a UTF-8 CSV file of NOAA's: {error}.\n")
    report(curves[years < 1982], curves[years >= 1982])
    if arguments.plot:
        draw(years, curves, arguments.plot)
