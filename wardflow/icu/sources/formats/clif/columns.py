"""What CLIF says in several columns of a row, as the one column that a role needs.

Version 3.0 spells in lower case with underscores what 2.1 spells as words, so categories are compared in that form.
"""

import re
from collections.abc import Callable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.core.forgotten import HOSPITALIZATION
from wardflow.icu.sources.exports.dispositions import as_disposition
from wardflow.icu.sources.exports.presets import rewritten
from wardflow.tabular.cells import MISSING_WORDS
from wardflow.tabular.files import as_text

STOP = "stop "
"""Before an infusion's code, that of a row that ends it."""

_MISSING = pa.array(MISSING_WORDS)
_BLOOD = ("blood_plasma_serum", "plasma_blood", "blood", "plasma", "serum")
_FLUID_PANELS = (
    "bal_panel",
    "peritoneal_fluid_panel",
    "pleural_fluid_panel",
    "urine_chemistry",
    "urine_toxicology",
)
_DISCHARGED_ALIVE = (
    "home", "snf", "skilled_nursing_facility_snf", "acute_ip_rehab", "acute_inpatient_rehab_facility", "hospice",
    "ltach", "long_term_care_hospital_ltach", "acute_care_hosp", "acute_care_hospital", "group_home",
    "chemical_dependency", "ama", "against_medical_advice_ama", "assisted_living", "mental_health_hosp",
    "psychiatric_hospital", "shelter", "jail",
)  # fmt: skip
_NOT_INVASIVE = (
    "nippv", "cpap", "hfnc", "high_flow_nc", "face_mask", "trach_collar", "t_piece", "nasal_cannula", "room_air",
)  # fmt: skip
_FLOWS = (
    "blood_flow_rate", "dialysate_flow_rate", "pre_filter_replacement_fluid_rate",
    "post_filter_replacement_fluid_rate", "ultrafiltration_out",
)  # fmt: skip
_Made = Iterator[tuple[str, pa.Array]]


class _Cells:
    """A table's columns as text. One that the table lacks is empty, and so is a cell such as NA."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self._table.column_names:
            return pa.nulls(len(self._table), pa.string())
        text = as_text(self._table[name])
        return pc.if_else(pc.is_in(text, _MISSING), None, text)

    def category(self, name: str) -> pa.Array:
        return rewritten(self[name], lambda text: re.sub(r"[\W_]+", "_", text.lower()).strip("_"))

    def is_one_of(self, name: str, *categories: str) -> pa.Array:
        return pc.is_in(self.category(name), pa.array(categories))

    def yes_or_no(self, name: str, yes: str, no: tuple[str, ...]) -> pa.Array:
        """Empty for any other category."""
        return rewritten(self.category(name), (dict.fromkeys(no, "0") | {yes: "1"}).get)


def _joined(*parts: pa.Array | str) -> pa.Array:
    """Empty where a part is."""
    return pc.binary_join_element_wise(*parts, "")


def _hospitalization(cells: _Cells) -> _Made:
    ids = rewritten(cells["hospitalization_id"], lambda text: re.sub(r"^(\d+)\.0$", r"\1", text))
    yield "hospitalization_id", _joined(HOSPITALIZATION, ids)


def _discharge(cells: _Cells) -> _Made:
    is_admitted = cells.is_one_of("discharge_category", "still_admitted")
    known = cells.yes_or_no("discharge_category", "expired", _DISCHARGED_ALIVE)
    yield "expired", pc.coalesce(known, rewritten(cells["discharge_category"], as_disposition))
    yield "still_admitted", pc.if_else(is_admitted, "1", None)
    # The standard demands a time, so one is made up for a patient who is still there.
    yield "discharged", pc.if_else(is_admitted, None, cells["discharge_dttm"])


def _birth(cells: _Cells) -> _Made:
    """The latest date of birth that gives the stated age at admission."""
    years = pd.to_numeric(cells["age_at_admission"].to_pandas(), errors="coerce").where(
        lambda age: age.between(0, 150)
    )
    day = pd.to_datetime(cells["admission_dttm"].to_pandas().str[:10], format="%Y-%m-%d", errors="coerce")
    birth = day - pd.to_timedelta(years // 1 * 365.25 + 1, unit="D")
    yield "birth_by_age", pa.array(birth.dt.strftime("%Y-%m-%d"), pa.string(), from_pandas=True)


def _vital_entry(cells: _Cells) -> _Made:
    """`recorded_dttm` is the time of entry only beside a time of measurement."""
    yield "entered", pc.if_else(cells["measured_dttm"].is_valid(), cells["recorded_dttm"], None)


def _lab(cells: _Cells) -> _Made:
    """A test of any specimen but blood gets a code of its own, such as `creatinine in urine`."""
    test, specimen = cells.category("lab_category"), cells.category("lab_specimen_category")
    panel = pc.if_else(
        cells.is_one_of("lab_order_category", *_FLUID_PANELS), cells.category("lab_order_category"), None
    )
    fluid = pc.if_else(cells.is_one_of("lab_specimen_category", *_BLOOD), None, specimen)
    yield "lab_category", pc.coalesce(_joined(test, " in ", pc.coalesce(fluid, panel)), test)
    # Troponin is the one test whose reference unit is not that of the dictionary.
    standard_unit = pc.if_else(pc.starts_with(test, "troponin"), "ng/L", None)
    yield "lab_unit", pc.coalesce(cells["reference_unit"], standard_unit)
    # `lab_value` may be in the laboratory's own unit, so only its sign is taken.
    yield (
        "lab_comparator",
        rewritten(cells["lab_value"], lambda text: (sign := re.match("[<>]=?", text)) and sign[0]),
    )
    yield "lab_result", pc.coalesce(cells["lab_value_numeric"], cells["lab_value"])


def _ventilation(cells: _Cells) -> _Made:
    yield "invasive_ventilation", cells.yes_or_no("device_category", "imv", _NOT_INVASIVE)


def _medication(cells: _Cells) -> _Made:
    """The codes of a single dose and of an infusion. No variable has those of the action `other`."""
    drug, is_inhaled = cells.category("med_category"), cells.is_one_of("med_route_category", "inhaled")
    is_withheld = pc.or_(
        cells.is_one_of("mar_action_category", "stop", "not_given"),
        cells.is_one_of("mar_action_group", "not_administered"),
    )
    doubt = pc.if_else(
        pc.and_not(cells.is_one_of("mar_action_category", "other"), is_withheld), "other action: ", ""
    )
    yield "med_category", _joined(doubt, cells.category("med_group").fill_null("other"), "/", drug)
    yield "not_given", pc.if_else(is_withheld, "1", None)
    yield "med_name", drug
    yield "maybe_not_given", pc.if_else(pc.or_(is_withheld, pc.not_equal(doubt, "")), "1", None)
    kind = pc.if_else(is_inhaled, "inhaled/", "infusion/")
    yield "med_category_infused", _joined(pc.if_else(is_withheld, STOP, doubt), kind, drug)


def _culture(cells: _Cells) -> _Made:
    method, fluid = cells.category("method_category"), cells.category("fluid_category")
    yield "fluid_category", _joined(method.fill_null("culture"), "/", fluid.fill_null("other_unspecified"))


def _output(cells: _Cells) -> _Made:
    yield (
        "output_group",
        _joined(cells.category("output_group"), "/", cells.category("output_category").fill_null("other")),
    )


def _dialysis(cells: _Cells) -> _Made:
    """A machine stands still if its blood does, or if every flow that is charted is 0."""
    yield "dialysis", pa.repeat("dialysis", len(cells["recorded_dttm"]))
    flows = pd.DataFrame({name: pd.to_numeric(cells[name].to_pandas(), errors="coerce") for name in _FLOWS})
    has_pump = flows.drop(columns="ultrafiltration_out").notna().any(axis=1)
    stands = (flows["blood_flow_rate"] == 0) | (has_pump & (flows.max(axis=1) == 0))
    yield "dialysis_runs", pc.if_else(stands.to_numpy(), "0", "1")


_BY_COLUMN: dict[str, Callable[[_Cells], _Made]] = {
    "hospitalization_id": _hospitalization,
    "discharge_dttm": _discharge,
    "age_at_admission": _birth,
    "measured_dttm": _vital_entry,
    "lab_category": _lab,
    "device_category": _ventilation,
    "med_category": _medication,
    "fluid_category": _culture,
    "output_group": _output,
    "crrt_mode_category": _dialysis,
    "blood_flow_rate": _dialysis,
}


def clif_columns(table: pa.Table) -> dict[str, pa.Array]:
    """Each function adds its columns to the tables that have the column under which it is listed."""
    cells = _Cells(table)
    makers = (make for column, make in _BY_COLUMN.items() if column in table.column_names)
    return dict(column for make in makers for column in make(cells))
