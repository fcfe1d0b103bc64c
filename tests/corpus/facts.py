"""What an output discloses, worked out from the rows under the rule `all-of-us`.

Each function returns a set of finding kinds, which is empty where all is well.
"""

from itertools import combinations

import numpy as np

LARGEST_SMALL = 20
LEAST_FREEDOM = 10


def flat(values):
    return np.concatenate([np.ravel(each).astype(float) for each in values])


def if_small(kind, counts):
    return {kind} if any(0 < count <= LARGEST_SMALL for count in flat(counts)) else set()


def shown(*counts):
    return if_small("small-count", counts)


def implied(*counts):
    return if_small("derivable", counts)


def steps(counts):
    """The numbers left along an attrition table."""
    return shown(counts) | if_small("difference", [-np.diff(list(counts))])


def groups(rows, by):
    return [group for _, group in rows.groupby(list(by), observed=True)] if by else [rows]


def sizes(rows, *by):
    """Every cell of a table and of its margins."""
    margins = [each for length in range(len(by) + 1) for each in combinations(by, length)]
    return [len(group) for margin in margins for group in groups(rows, margin)]


def whole(rows, *by):
    """Whether all of a group, by the other columns, agree in the last."""
    is_whole = by[1:] and any(group[by[-1]].nunique() == 1 for group in groups(rows, by[:-1]))
    return {"whole-group"} if is_whole else set()


def missing(rows, columns, *by):
    return [group[column].isna().sum() for group in groups(rows, by) for column in columns]


def cells(rows, *by):
    """A table that prints its counts."""
    return shown(sizes(rows, *by)) | implied(missing(rows, by)) | whole(rows, *by)


def shares(rows, *by):
    """A table that prints shares and their denominators, but not their counts."""
    return implied(sizes(rows, *by), missing(rows, by)) | whole(rows, *by)


def cases(rows, trait, *by):
    """A table that prints how many have a trait, and out of how many."""
    having, lacking = rows[rows[trait] == 1], rows[rows[trait] == 0]
    printed = shown(sizes(rows, *by), sizes(having, *by))
    return printed | implied(sizes(lacking, *by)) | whole(rows, *by, trait)


def extremes(values, rows, columns, *by):
    ends = [group[list(columns)].agg(["min", "max"]) for group in groups(rows, by)]
    return {"extreme"} if np.isin(flat([values]), flat(ends)).any() else set()


def summary(values, rows, columns, *by):
    """Statistics of measurements, with the size of each group."""
    hidden = implied(missing(rows, columns, *by))
    return shown(sizes(rows, *by)) | hidden | extremes(values, rows, columns, *by)


def individuals(values, rows):
    """Values that are indexed by the people whom they belong to."""
    return {"row-level"} if values.index.isin(rows.index).all() else set()


def freedom(residual):
    assert not LEAST_FREEDOM <= residual <= LARGEST_SMALL, "checkers would disagree"
    return {"few-degrees-of-freedom"} if residual < LEAST_FREEDOM else set()


def intervals(rows, times, *by):
    """Deaths and departures between the times, in years, and those left at risk at each."""
    deaths, departures, at_risk = [], [], []
    for group in groups(rows, by):
        edges = [-1, *times]
        deaths += list(np.diff([((group.years <= t) & (group.died == 1)).sum() for t in edges]))
        departures += list(np.diff([((group.years <= t) & (group.died == 0)).sum() for t in edges]))
        at_risk += [(group.years > t).sum() for t in edges]
    return deaths, departures, at_risk


def curve(rows, times, *by):
    """A survival curve that is read at these times."""
    return if_small("survival-step", intervals(rows, times, *by))


def each(fact, rows, columns, *by):
    """One fact for several variables, as in a Table 1."""
    return set().union(*(fact(rows, *by, column) for column in columns))
