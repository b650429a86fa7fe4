"""The built-in variables: one name, unit and plausible range each, whatever a source calls them.

A range is what a living patient's chart can hold, far wider than the normal range. Both ends are inside it.
"""

from dataclasses import dataclass

from wardflow.core.units import OtherUnit


@dataclass(frozen=True)
class Entry:
    """A variable. Its unit is UCUM, and `repeat` says how several values in one hour combine."""

    name: str
    group: str
    unit: str
    low: float
    high: float
    loinc: tuple[str, ...] = ()
    repeat: str = "last"
    other_units: tuple[OtherUnit, ...] = ()
    kind: str = "numeric"


def _vital(
    name: str, loinc: str, unit: str, low: float, high: float, *other: OtherUnit, repeat: str = "mean"
) -> Entry:
    return Entry(name, "vital", unit, low, high, tuple(loinc.split()), repeat, other)


def _lab(name: str, loinc: str, unit: str, low: float, high: float, *other: OtherUnit) -> Entry:
    return Entry(name, "lab", unit, low, high, tuple(loinc.split()), "last", other)


def _static(name: str, unit: str = "1", low: float = 0, high: float = 1, *other: OtherUnit) -> Entry:
    return Entry(name, "static", unit, low, high, other_units=other)


_FRACTION = OtherUnit("a fraction", 100)
_KILOPASCALS = OtherUnit("kPa", 7.50062)
_GRAMS_PER_LITRE = OtherUnit("g/L", 0.1)
_PER_MICROLITRE = OtherUnit("cells per µL", 0.001)
_BILIRUBIN_MOLAR = OtherUnit("µmol/L", 1 / 17.104)
_NANOGRAMS_PER_LITRE = OtherUnit("ng/L", 0.001)
_WEIGHTS = (OtherUnit("ounces", 0.0283495), OtherUnit("grams", 0.001))

GCS_PARTS = ("gcs_eye", "gcs_verbal", "gcs_motor")
_HIGHEST_DOSES = {
    "norepinephrine": 10,
    "epinephrine": 10,
    "dopamine": 100,
    "dobutamine": 100,
    "phenylephrine": 50,
}
TREATMENTS = (
    *(
        Entry(drug, "treatment", "ug/kg/min", 0, high, (), "max", kind="interval")
        for drug, high in _HIGHEST_DOSES.items()
    ),
    Entry("vasopressin", "treatment", "U/min", 0, 2, (), "max", kind="interval"),
    Entry("antibiotic_order", "order", "1", 0, 1, (), "max", kind="presence"),
    Entry("irrigation_in", "treatment", "mL", 0, 20000, (), "sum"),  # of the bladder
    Entry("irrigation_out", "treatment", "mL", 0, 20000, (), "sum"),
    Entry("renal_replacement", "treatment", "1", 0, 1, (), "max", kind="interval"),
)
"""Hospitals record these in many ways, so a definition of one in params.yaml replaces it whole."""

_ENTRIES = (
    _vital("heart_rate", "8867-4", "/min", 10, 300),
    _vital("spo2", "59408-5", "%", 20, 100, _FRACTION),
    _vital("temperature", "8310-5", "Cel", 20, 45, OtherUnit("Fahrenheit", 5 / 9, -160 / 9)),
    _vital("sbp", "8480-6", "mm[Hg]", 20, 320),
    _vital("map", "8478-0", "mm[Hg]", 15, 300),
    _vital("dbp", "8462-4", "mm[Hg]", 10, 250),
    _vital("sbp_cuff", "", "mm[Hg]", 20, 320),
    _vital("map_cuff", "", "mm[Hg]", 15, 300),
    _vital("dbp_cuff", "", "mm[Hg]", 10, 250),
    _vital("resp_rate", "9279-1", "/min", 1, 100),
    _vital("etco2", "19889-5", "mm[Hg]", 5, 150, _KILOPASCALS),
    _vital("fio2", "3150-0", "1", 0.2, 1, OtherUnit("percent", 0.01), repeat="last"),
    _vital("gcs", "9269-2", "{score}", 3, 15, repeat="last"),
    _vital("ventilated", "", "1", 0, 1, repeat="max"),
    _vital("urine", "9187-6", "mL", 0, 5000, repeat="sum"),
    _vital("weight", "29463-7", "kg", 0.3, 500, *_WEIGHTS, repeat="last"),
    _lab("albumin", "1751-7", "g/dL", 0.5, 7, _GRAMS_PER_LITRE),
    _lab("alp", "6768-6", "U/L", 3, 6000),
    _lab("alt", "1742-6", "U/L", 1, 30000),
    _lab("ast", "1920-8", "U/L", 1, 50000),
    _lab("base_excess", "1925-7 11555-0", "mmol/L", -45, 50),
    _lab("bicarbonate", "1963-8 1960-4", "mmol/L", 1, 70),
    _lab("bilirubin_direct", "1968-7", "mg/dL", 0, 60, _BILIRUBIN_MOLAR),
    _lab("bilirubin_total", "1975-2", "mg/dL", 0, 90, _BILIRUBIN_MOLAR),
    _lab("bun", "3094-0", "mg/dL", 1, 300),
    _lab("calcium", "17861-6", "mg/dL", 3, 30, OtherUnit("mmol/L, or ionised calcium", 4.008)),
    _lab("chloride", "2075-0", "mmol/L", 50, 160),
    _lab("cholesterol", "2093-3", "mg/dL", 15, 1500, OtherUnit("mmol/L", 38.67)),
    _lab("creatinine", "2160-0", "mg/dL", 0.05, 40, OtherUnit("µmol/L", 1 / 88.42)),
    _lab("fibrinogen", "3255-7", "mg/dL", 15, 2000, OtherUnit("g/L", 100)),
    _lab("glucose", "2345-7 2339-0", "mg/dL", 10, 2500, OtherUnit("mmol/L", 18.016)),
    _lab("hematocrit", "4544-3", "%", 5, 80, _FRACTION),
    _lab("hemoglobin", "718-7", "g/dL", 1.5, 28, _GRAMS_PER_LITRE),
    _lab("lactate", "2524-7 32693-4", "mmol/L", 0.1, 40, OtherUnit("mg/dL", 1 / 9.008)),
    _lab("magnesium", "19123-9", "mg/dL", 0.2, 15),
    _lab("paco2", "2019-8", "mm[Hg]", 8, 250, _KILOPASCALS),
    _lab("pao2", "2703-7", "mm[Hg]", 15, 760, _KILOPASCALS),
    _lab("ph", "2744-1 11558-4", "[pH]", 6.3, 8),
    _lab("phosphate", "2777-1", "mg/dL", 0.1, 25),
    _lab("platelets", "777-3", "10*3/uL", 1, 3000, _PER_MICROLITRE),
    _lab("potassium", "2823-3 6298-4", "mmol/L", 1, 13),
    _lab("ptt", "14979-9 3173-2", "s", 10, 300),
    _lab("sao2", "2708-6", "%", 5, 100, _FRACTION),
    _lab("sodium", "2951-2 2947-0", "mmol/L", 90, 200),
    _lab("troponin_i", "10839-9", "ng/mL", 0, 1000, _NANOGRAMS_PER_LITRE),
    _lab("troponin_t", "6598-7", "ng/mL", 0, 100, _NANOGRAMS_PER_LITRE),
    _lab("wbc", "6690-2", "10*3/uL", 0, 600, _PER_MICROLITRE),
    _lab("crp", "1988-5", "mg/L", 0, 800),
    _lab("inr", "6301-6 34714-6", "1", 0.5, 20),
    _lab("procalcitonin", "33959-8", "ng/mL", 0, 1000),
    _vital("gcs_eye", "9267-6", "{score}", 1, 4, repeat="last"),
    _vital("gcs_verbal", "9270-0", "{score}", 1, 5, repeat="last"),
    _vital("gcs_motor", "9268-4", "{score}", 1, 6, repeat="last"),
    Entry("culture", "order", "1", 0, 1, ("600-7",), "max", kind="presence"),
    Entry("antibiotic", "treatment", "1", 0, 1, (), "max", kind="presence"),
    Entry("vasopressor", "treatment", "1", 0, 1, (), "max", kind="interval"),
    *TREATMENTS,
    _static("age", "a", 0, 120),
    _static("male"),
    _static("height", "cm", 40, 250, OtherUnit("metres", 100)),
    _static("admission_weight", "kg", 0.3, 500, *_WEIGHTS),
    # Slightly negative where the hospital admission was typed in after the ICU's.
    _static("hours_in_hospital", "h", -48, 26280),
    _static("medical_icu"),
    _static("surgical_icu"),
    _static("coronary_icu"),
    _static("cardiac_surgery_icu"),
)

DICTIONARY = {entry.name: entry for entry in _ENTRIES}


@dataclass(frozen=True)
class SecondVariable:
    """A variable that a format declares to share the column of another, `first`. Its range tells them apart.

    It is no built-in variable, so no other format has it. The reader leaves its values under `first`, with `mark`
    as their category. A model that lacks it therefore reads them as values of `first`, and masks them.
    """

    entry: Entry
    first: str
    declaration: str

    @property
    def mark(self) -> str:
        return f"@{self.entry.name}"


# Total calcium in mmol/L is mostly higher. Such values stay masked, so that an export in that unit is refused.
IONISED_CALCIUM = SecondVariable(
    _lab("ionised_calcium", "", "mmol/L", 0.5, 1.99),
    "calcium",
    "The format sepsis-2019 declares values from 0.5 to 1.99 in the column Calcium to be ionised calcium in "
    "mmol/L, a variable of its own. The files themselves do not say so. None of them is masked.",
)
SECOND_VARIABLES = {second.entry.name: second for second in (IONISED_CALCIUM,)}
