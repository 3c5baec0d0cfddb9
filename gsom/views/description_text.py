"""A description of clusters as lines of text and as tables."""

from collections.abc import Iterator, Sequence

import numpy as np

from gsom.errors import SettingError, require_choice
from gsom.maps.tasks.description import Findings
from gsom.maps.tasks.description_columns import Levels

PARTS = ("clusters", "groups", "transitions")
_MOST_GROUPS_PRINTED, _MOST_RATES_PRINTED = 60, 6


def chosen_part(found: Findings, part: str | None) -> str:
    part = part or ("clusters" if found.counts is None else "groups")
    require_choice("part", part, PARTS)
    if part == "groups" and found.counts is None:
        raise SettingError("there are no groups: no column was given to group the rows by")
    return part


def lines(found: Findings, part: str | None = None) -> Iterator[str]:
    """The clusters, and then the groups or the transitions if they are the `part`."""
    part, total = chosen_part(found, part), found.sizes.sum()
    for number, (name, size) in enumerate(zip(found.names, found.sizes, strict=True)):
        stability = "" if found.stability is None else f", stability {found.stability[number]:.2f}"
        yield f"Cluster {number}: {name}"
        yield f"  {size:,.0f} rows ({size / total:.1%}){stability}"
        for outcome, rates in list(found.rates.items())[:_MOST_RATES_PRINTED]:
            if not np.isnan(rates[number, 0]):
                yield "  {}: {:.1%} (95% interval {:.1%} to {:.1%})".format(outcome, *rates[number])
        yield from (f"  - {trait}" for trait in found.traits[number])
    if found.unassigned:
        yield f"Rows with nothing to compare: {found.unassigned:,}"
    if part == "groups":
        yield from ("", f"Share of each group's rows in each cluster, by {found.by}")
        yield from _matrix(found.groups, counts_of(found, part))
    elif part == "transitions":
        yield from ("", "Share of each cluster's rows that a row of each cluster follows")
        yield from _matrix([f"from {number}" for number in range(len(found.names))], found.transitions)


def table(found: Findings, part: str | None) -> dict[str, np.ndarray]:
    part, numbers, names = (
        chosen_part(found, part),
        np.arange(len(found.names)),
        np.array(found.names, object),
    )
    if part == "clusters":
        return _clusters(found, {"cluster": numbers, "name": names})
    counts = counts_of(found, part)
    row, cluster = np.divmod(np.arange(counts.size), len(numbers))
    figures = {"rows": _whole(counts.ravel()), "share": row_shares(counts).ravel()}
    if part == "transitions":
        return {"from": row, "to": cluster, **figures}
    return {
        "group": np.array(found.groups, object)[row],
        "cluster": cluster,
        "name": names[cluster],
        **figures,
    }


def counts_of(found: Findings, part: str) -> np.ndarray:
    return found.counts if part == "groups" and found.counts is not None else found.transitions


def row_shares(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(1, keepdims=True)
    return counts / np.where(totals > 0, totals, np.nan)


def _clusters(found: Findings, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    columns |= {"rows": _whole(found.sizes), "share": found.sizes / found.sizes.sum()}
    if found.stability is not None:
        columns["stability"] = found.stability
    columns["traits"] = np.array(["; ".join(own) for own in found.traits], object)
    for outcome, rates in found.rates.items():
        columns |= {
            f"{outcome}: {what}": rate for what, rate in zip(("rate", "low", "high"), rates.T, strict=True)
        }
    for name, profile in found.columns.items():
        if isinstance(profile, Levels):
            shares = zip(profile.levels, profile.share.T, strict=True)
            columns |= {f"{name} = {level}: share": share for level, share in shares}
        else:
            columns[f"{name}: median"] = profile.median if profile.shown is None else profile.shown
    return columns


def _whole(counts: np.ndarray) -> np.ndarray:
    return counts if (counts % 1).any() else counts.astype(np.int64)


def _matrix(names: Sequence[str], counts: np.ndarray) -> Iterator[str]:
    shown = names[:_MOST_GROUPS_PRINTED]
    width = max(map(len, shown))
    yield f"{'':<{width}} {'rows':>9}" + "".join(f"{number:>7}" for number in range(counts.shape[1]))
    for name, row, shares in zip(shown, counts, np.nan_to_num(row_shares(counts)), strict=False):
        yield f"{name:<{width}} {row.sum():>9,.0f}" + "".join(f"{share:>7.1%}" for share in shares)
    if len(names) > len(shown):
        yield f"... and {len(names) - len(shown):,} more, which the table has"
