"""A whole export held against the input contract, to find what one stay alone cannot show.

Each stay counts once, at the last hour in which anything was charted. A sign needs both a large change and a
small chance: a large export would otherwise fail on trifles, and a small one on bad luck.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from wardflow.icu.grid import Grid, Reason
from wardflow.icu.scoring.charting import Charting, Inputs
from wardflow.icu.scoring.input_contract import USUAL_TAIL, InputContract, checkpoint_of
from wardflow.tabular.columns import Columns, is_filled
from wardflow.tabular.groups import Groups

ABSENT, STOPPED, UNUSABLE, LOW, HIGH = "absent", "stopped", "unusable", "low", "high"
_CERTAIN, _SUSPECT = 1e-5, 1e-3
_LEAST_CHANCE = 0.025
"""Of any fault in a sound stay. Stays are not quite independent, so it takes four to be certain."""
_COMMON = 0.2
"""A fault that touches a smaller share of the stays does not stop the others' scores."""
_CURRENT = np.timedelta64(6, "h")
_CHARTED = (Reason.OBSERVED, Reason.IMPLAUSIBLE, Reason.UNPARSEABLE)


@dataclass(frozen=True)
class Ward:
    """An export's stays, each at its last charted hour."""

    stays: Columns
    """`site`, and that `hour` and its `time`."""
    charting: Charting
    expected: NDArray[np.bool_]

    @classmethod
    def of(cls, grid: Grid, charting: Charting, expected: NDArray[np.bool_]) -> "Ward":
        is_charted = np.isin(grid.reasons[:, Inputs(grid.spec).members[-1]], _CHARTED).any(axis=1)
        last = np.maximum.reduceat(np.where(is_charted, np.arange(len(grid.hour)), -1), grid.offsets[:-1])
        rows = np.where(last < 0, grid.offsets[1:] - 1, last)
        time = grid.stays["start"].to_numpy() + grid.hour[rows] * np.timedelta64(1, "h")
        site = grid.stays["site"].to_numpy(object, na_value=None)
        return cls(Columns(site=site, hour=grid.hour[rows], time=time), charting.take(rows), expected)

    @classmethod
    def joined(cls, parts: "list[Ward]") -> "Ward":
        return cls(
            Columns.stacked([part.stays for part in parts]),
            Charting.joined([part.charting for part in parts]),
            np.concatenate([part.expected for part in parts]),
        )

    def affected_from_hour(self, sign: "Sign") -> NDArray[np.floating]:
        """For each of a sign's stays. Nothing says when a shift began, so it touches every hour."""
        if sign.kind in (LOW, HIGH):
            return np.full(len(sign.affected), -np.inf)
        hour = self.stays["hour"][sign.affected]
        return hour - self.charting.silence_hours[sign.affected, sign.input] + 1


@dataclass(frozen=True)
class Sign:
    """One kind of fault, in one input, among one group of stays."""

    kind: str
    input: int
    group: str
    """In words."""
    affected: NDArray[np.intp]
    """Positions among the ward's stays."""
    judged: int
    usual: float
    """How many of the judged stays would show it in a sound export."""
    is_grave: bool


def signs(ward: Ward, contract: InputContract) -> Iterator[Sign]:
    habits, now = contract.habits, ward.charting
    site, checkpoint = contract.site_numbers(ward.stays["site"]), checkpoint_of(now.elapsed_hours)
    has_value, is_known = np.isfinite(now.silence_hours), ~np.isnan(now.latest)
    never, quiet = habits.never[site, checkpoint], habits.quiet[site, checkpoint]
    tail = np.full(never.shape, 2 * USUAL_TAIL)  # A ward's patients are more alike than a hospital's.
    # Which stays can tell, which show the fault, how often a sound one does, and how few may be left sound.
    tests = {
        UNUSABLE: (has_value | now.is_unusable, now.is_unusable, habits.unusable[site], 0.5),
        ABSENT: (ward.expected, ~has_value, never, 0.2),
        STOPPED: (has_value & (quiet < 1), now.silence_hours > habits.window_hours[site], quiet, 0.2),
        LOW: (is_known, now.latest < habits.usual_low[site, checkpoint], tail, 0.25),
        HIGH: (is_known, now.latest > habits.usual_high[site, checkpoint], tail, 0.25),
    }
    for group, stays in _groups(ward, contract, site):
        for kind, (can_tell, shows, chance, most_left) in tests.items():
            among = ward.expected[stays] & can_tell[stays]
            judged, sound = among.sum(axis=0), (among & ~shows[stays]).sum(axis=0)
            chances = np.where(among, np.maximum(chance[stays], _LEAST_CHANCE), 1).astype(float)
            due = (1 - chances).sum(axis=0)
            # With unequal chances the true tail is thinner than the binomial one (Hoeffding, 1956).
            luck = np.where(sound, bdtr(sound, judged, due / np.maximum(judged, 1)), chances.prod(axis=0))
            for column in np.flatnonzero((sound <= most_left * due) & (luck < _SUSPECT)):
                is_grave = luck[column] < _CERTAIN and due[column] - sound[column] >= _COMMON * len(stays)
                affected = stays[among[:, column] & shows[stays, column]]
                usual = chance[stays, column][among[:, column]].sum()
                yield Sign(kind, int(column), group, affected, judged[column], usual, is_grave)


def _groups(
    ward: Ward, contract: InputContract, site: NDArray[np.intp]
) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """A feed can break for one site, or lately, in an export that also holds older stays."""
    everyone, time = np.arange(len(site)), ward.stays["time"]
    yield "stays", everyone
    groups = (
        {"current stays": np.flatnonzero(time >= np.nanmax(time) - _CURRENT)} if is_filled(time).any() else {}
    )
    others, sites = [], Groups(ward.stays["site"])
    for stays in np.split(sites.order, np.cumsum(sites.sizes)[:-1]):
        if (name := ward.stays["site"][stays[0]]) is None:
            continue
        # Any other site may be so small that its name says whose stays these are.
        if site[stays[0]] >= 0:
            groups[f"stays of site {name}"] = stays
        else:
            others.append(("stays of a site that training hardly had", stays))
    yield from ((words, stays) for words, stays in (*groups.items(), *others) if len(stays) < len(everyone))
