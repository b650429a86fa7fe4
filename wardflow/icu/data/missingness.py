"""The share of hours in which each variable has a value, by site and by time in the ICU."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.results.data import Missingness

HOUR_BANDS = {"up to 6": 6, "7–12": 12, "13–24": 24, "25–48": 48, "49–96": 96, "over 96": np.inf}


class _Group:
    def __init__(self) -> None:
        self.hours = 0
        self.stays = 0
        self.observed: NDArray[np.int64] | int = 0
        self.patients: set[str] = set()

    def shares(self) -> list[float]:
        return np.round(np.asarray(self.observed) / self.hours, 4).tolist()


class MissingnessMap:
    """Adds up grids. The summary leaves out groups under `MIN_PATIENTS` patients, names and all."""

    def __init__(self, spec: GridSpec) -> None:
        self._spec = spec
        self._groups: dict[tuple[str, str], _Group] = defaultdict(_Group)

    def add(self, grid: Grid) -> None:
        observed, stay = grid.counts > 0, grid.stay_of_row
        patients = grid.stays["patient_id"].to_numpy()
        site, sites = grid.stays["site"].factorize()
        band = np.searchsorted(list(HOUR_BANDS.values()), grid.hour)
        for kind, position, names in (("by_site", site[stay], sites), ("by_hours", band, HOUR_BANDS)):
            for number, name in enumerate(names):
                rows = np.flatnonzero(position == number)
                group, stays = self._groups[kind, name], np.unique(stay[rows])
                group.hours += len(rows)
                group.stays += len(stays)
                group.observed += observed[rows].sum(axis=0)
                if len(group.patients) < MIN_PATIENTS:
                    group.patients.update(patients[stays])

    def state(self) -> list[Any]:
        """What `merge` takes. It names some patients, so it is private."""
        return [
            [*key, g.hours, g.stays, g.observed, sorted(g.patients)[:MIN_PATIENTS]]
            for key, g in self._groups.items()
        ]

    def merge(self, state: list[Any]) -> None:
        for kind, name, hours, stays, observed, patients in state:
            group = self._groups[kind, name]
            group.hours += hours
            group.stays += stays
            group.observed += np.array(observed)
            group.patients.update(patients)

    def summary(self) -> Missingness:
        shown = {key: group for key, group in self._groups.items() if len(group.patients) >= MIN_PATIENTS}
        by_site, by_hours = (
            {name: group for (kind, name), group in shown.items() if kind == wanted}
            for wanted in ("by_site", "by_hours")
        )
        return {
            "variables": self._spec.variable_names,
            "by_site": {name: by_site[name].shares() for name in sorted(by_site)},
            "by_hours": {name: group.shares() for name, group in by_hours.items()},
            "stays": {
                "by_site": {name: group.stays for name, group in by_site.items()},
                "by_hours": {name: group.stays for name, group in by_hours.items()},
            },
            "hidden": sum(group.hours > 0 for key, group in self._groups.items() if key not in shown),
        }
