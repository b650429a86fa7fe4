"""A random hospital: what happened in it, and so what every export of it must give."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from math import ceil
from statistics import mean
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
# The clocks go forward on the second day. No time is midnight, which may mean "unknown".
FIRST_DAYS = {
    "America/New_York": datetime(2026, 3, 7, 0, 0, 7, tzinfo=UTC),
    "Australia/Adelaide": datetime(2026, 10, 2, 0, 0, 7, tzinfo=UTC),
}
VITALS = {"heart_rate": st.integers(40, 160), "temperature": st.integers(70, 80).map(lambda half: half / 2)}
LABS = {
    "creatinine": st.integers(4, 60).map(lambda tenths: tenths / 10),
    "sodium": st.integers(120, 160),
    "pao2": st.integers(40, 200),
}
SPECIMENS = {"creatinine": ("serum", "urine"), "sodium": ("serum", "urine"), "pao2": ("arterial", "venous")}
"""That of the variable, and another that is tested under the same name."""
FATES = (
    "goes home", "dies in the ICU", "dies on a ward", "dies the day after leaving", "dies weeks after leaving",
    "is still in the ICU", "is still on a ward",
)  # fmt: skip


@dataclass(frozen=True)
class Result:
    id: int
    variable: str
    value: float
    taken: datetime
    reported: datetime
    specimen: str | None = None
    correction: "Result | None" = None
    is_in_error: bool = False

    @property
    def versions(self):
        return [self, self.correction] if self.correction else [self]


@dataclass(frozen=True)
class Stay:
    id: int
    start: datetime
    end: datetime | None
    results: list[Result]
    trip: tuple[datetime, datetime] | None
    """A visit within the stay, such as to a scanner."""


@dataclass(frozen=True)
class Admission:
    id: int
    start: datetime
    end: datetime | None
    stays: list[Stay]
    ward_results: list[Result]
    ends_in_death: bool = False


@dataclass(frozen=True)
class Patient:
    id: int
    is_male: bool
    age: int
    admissions: list[Admission]
    death: datetime | None
    lives_in_care: bool
    """Whether a care home's visit lies around all their admissions."""


@dataclass(frozen=True)
class Records:
    zone: ZoneInfo
    patients: list[Patient]

    @property
    def admissions(self):
        return [(patient, admission) for patient in self.patients for admission in patient.admissions]

    @property
    def stays(self):
        return [
            (patient, admission, stay) for patient, admission in self.admissions for stay in admission.stays
        ]

    @property
    def results(self):
        """Each with its patient, its admission, and its stay or None."""
        charted = [(*place, result) for place in self.stays for result in place[2].results]
        return charted + [
            (*place, None, result) for place in self.admissions for result in place[1].ward_results
        ]

    def local(self, moment):
        """As the hospital's clocks showed it."""
        return moment and moment.astimezone(self.zone).replace(tzinfo=None)

    def birth(self, patient):
        return datetime(2026 - patient.age, 1, 1)

    def corrected(self):
        """As a warehouse holds them that keeps only the last version of a result."""
        return self._with_results(lambda result: replace(result.versions[-1], reported=result.reported))

    def without_report_times(self):
        """The contract then takes a lab to be known after an hour, and a vital sign at once."""
        return self.corrected()._with_results(
            lambda result: replace(result, reported=result.taken + HOUR * (result.variable in LABS))
        )

    def _with_results(self, change):
        def changed(admission):
            stays = [replace(stay, results=[*map(change, stay.results)]) for stay in admission.stays]
            return replace(admission, stays=stays, ward_results=[*map(change, admission.ward_results)])

        patients = [
            replace(patient, admissions=[*map(changed, patient.admissions)]) for patient in self.patients
        ]
        return replace(self, patients=patients)

    def labels(self):
        """By stay, its patient and whether they died in that admission. None while it lasts."""
        return {
            stay.id: (patient.id, int(admission.ends_in_death) if admission.end else None)
            for patient, admission, stay in self.stays
        }

    def values(self):
        """By stay, variable and hour: the mean of the vital signs, or the last lab, that became known in it."""
        known = defaultdict(list)
        for patient, _, stay in self.stays:
            known[stay.id, "age", 0], known[stay.id, "male", 0] = [patient.age], [int(patient.is_male)]
            for result in sorted(stay.results, key=lambda result: result.taken):
                if result.is_in_error or (
                    result.specimen and result.specimen != SPECIMENS[result.variable][0]
                ):
                    continue
                by_hour = {ceil((v.reported - stay.start) / HOUR): v.value for v in result.versions}
                for hour, value in by_hour.items():
                    known[stay.id, result.variable, hour].append(value)
        return {key: mean(values) if key[1] in VITALS else values[-1] for key, values in known.items()}


def _minutes(least, most):
    return st.integers(int(least / MINUTE), int(most / MINUTE)).map(lambda minutes: minutes * MINUTE)


def _result(draw, ids, taken):
    variable = draw(st.sampled_from([*LABS, *VITALS]))
    values = (VITALS | LABS)[variable]
    result = Result(next(ids), variable, draw(values), taken, taken + draw(_minutes(MINUTE, 2 * HOUR)))
    if variable in VITALS:
        return replace(result, is_in_error=draw(st.booleans()))
    result = replace(result, specimen=draw(st.sampled_from(SPECIMENS[variable])))
    if draw(st.booleans()):
        value, reported = result.value + 1, result.reported + draw(_minutes(MINUTE, 2 * HOUR))
        return replace(result, correction=replace(result, value=value, reported=reported))
    return result


def _stay(draw, ids, start):
    length = draw(_minutes(26 * HOUR, 60 * HOUR))
    times = draw(st.lists(_minutes(MINUTE, length - 6 * HOUR), min_size=4, max_size=6, unique=True))
    results = [_result(draw, ids, start + time) for time in times]
    # A value near each end shows that the stay has its whole length.
    results += [
        Result(next(ids), "heart_rate", 80, at, at) for at in (start + MINUTE / 2, start + length - HOUR)
    ]
    trip = (results[0].taken - MINUTE / 4, results[0].taken + HOUR) if draw(st.booleans()) else None
    return Stay(next(ids), start, start + length, results, trip)


def _admission(draw, ids, start):
    stays = [_stay(draw, ids, start + draw(_minutes(MINUTE, 30 * HOUR)))]
    if draw(st.booleans()):
        stays.append(_stay(draw, ids, stays[0].end + draw(_minutes(5 * HOUR, 4 * DAY))))
    on_ward = _result(draw, ids, stays[-1].end + 2 * HOUR)
    return Admission(next(ids), start, stays[-1].end + draw(_minutes(7 * HOUR, 3 * DAY)), stays, [on_ward])


def _patient(draw, ids, zone, fate):
    start = FIRST_DAYS[zone.key] + draw(_minutes(MINUTE, DAY))
    *earlier, last = (_admission(draw, ids, start + 20 * DAY * n) for n in range(draw(st.integers(1, 2))))
    death = None
    match fate:
        case "dies in the ICU":
            death = last.stays[-1].end
            last = replace(last, end=death, ward_results=[], ends_in_death=True)
        case "dies on a ward":
            death, last = last.end, replace(last, ends_in_death=True)
        case "dies the day after leaving":  # by the hospital's calendar, and often on the same day in UTC
            day = (last.end + DAY).astimezone(zone)
            last = replace(last, end=day.replace(hour=draw(st.integers(20, 23)), minute=30).astimezone(UTC))
            death = last.end + 5 * HOUR
        case "dies weeks after leaving":
            death = last.end + 20 * DAY
        case "is still in the ICU":
            stays = [*last.stays[:-1], replace(last.stays[-1], end=None)]
            last = replace(last, end=None, stays=stays, ward_results=[])
        case "is still on a ward":
            last = replace(last, end=None)
    is_male, age, lives_in_care = draw(st.tuples(st.booleans(), st.integers(18, 89), st.booleans()))
    return Patient(next(ids), is_male, age, [*earlier, last], death, lives_in_care)


@st.composite
def hospitals(draw, zone_name):
    """Each has a patient of every fate."""
    zone, ids = ZoneInfo(zone_name), count(1001)
    return Records(zone, [_patient(draw, ids, zone, fate) for fate in FATES])
