"""Writes the cases that scipy.rs checks: python3 scipy_cases.py > scipy_cases.json"""

import json
from math import comb

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import stats

Sample = NDArray[np.float64]


def p_values(first: Sample, second: Sample, method: str) -> list[float]:
    """The one-sided p-values, `less` first. SciPy's own exact method ignores ties."""
    how = stats.PermutationMethod(n_resamples=np.inf) if method == "permutation" else method
    sides = ("less", "greater")
    return [float(stats.mannwhitneyu(first, second, alternative=s, method=how).pvalue) for s in sides]


def ratio_interval(first: Sample, second: Sample, method: str) -> list[float] | None:
    """The factors that the two-sided test keeps at 5%, found by trying one between each two ratios."""
    logs = np.unique(np.log(np.divide.outer(first, second)))
    trials = np.concatenate([[logs[0] - 1], (logs[1:] + logs[:-1]) / 2, [logs[-1] + 1]])
    shifted = np.log(first)[None, :] - trials[:, None]
    kept = np.flatnonzero(stats.mannwhitneyu(shifted, np.log(second), axis=1, method=method).pvalue > 0.05)
    if kept[0] == 0:
        return None
    return [float(np.exp(logs[kept[0] - 1])), float(np.exp(logs[kept[-1]]))]


def two_samples(random: np.random.Generator, n: int, m: int, digits: int) -> dict[str, object]:
    first, second = (np.round(random.lognormal(mean, 0.2, k), digits) for mean, k in ((0.15, n), (0, m)))
    tied = len(np.unique(np.concatenate([first, second]))) < n + m
    if tied:
        method = "permutation" if n * m <= 900 else "asymptotic"
        assert method == "asymptotic" or comb(n + m, n) < 200_000
    else:
        method = "exact" if n * m <= 3600 else "asymptotic"
    case: dict[str, object] = {
        "first": first.tolist(),
        "second": second.tolist(),
        "tied": tied,
        "p": p_values(first, second, method),
        "ratio": float(np.exp(np.median(np.log(np.divide.outer(first, second))))),
    }
    if not tied:
        case["interval"] = ratio_interval(first, second, method)
    return case


def one_sample(random: np.random.Generator, n: int, digits: int) -> dict[str, object]:
    values = np.round(random.lognormal(0, 0.3, n), digits)
    interval = stats.quantile_test(values).confidence_interval(0.95)
    return {
        "values": values.tolist(),
        "median": float(np.median(values)),
        "p99": float(np.quantile(values, 0.99)),
        "mean_abs_dev": float(np.mean(np.abs(values - values.mean()))),
        "interval": None if np.isnan(interval.low) else [float(interval.low), float(interval.high)],
    }


def main() -> None:
    random = np.random.default_rng(1)
    untied = [(1, 1), (3, 3), (4, 4), (2, 9), (5, 8), (10, 10), (20, 20), (40, 13), (60, 60), (70, 65)]
    tied = [(3, 3), (4, 4), (6, 6), (3, 12), (12, 3), (7, 9), (10, 10), (2, 40), (40, 40), (30, 70)]
    two = [two_samples(random, n, m, 7) for n, m in untied] + [two_samples(random, n, m, 1) for n, m in tied]
    one = [
        one_sample(random, n, digits) for n in (1, 2, 5, 6, 8, 9, 10, 17, 20, 41, 100) for digits in (1, 4)
    ]
    lines = {"two_samples": two, "one_sample": one}
    lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, cases)) + "\n]" for name, cases in lines.items())
    print(f'{{"scipy": "{scipy.__version__}",\n' + ",\n".join(lists) + "}")


if __name__ == "__main__":
    main()
