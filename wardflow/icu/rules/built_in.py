"""The built-in derived variables and outcomes, as the YAML that `wardflow definition` prints."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml

from wardflow.icu.rules.language import Rule

DERIVED = {
    "sofa": """\
# Vincent et al., Intensive Care Medicine, 1996: each organ's worst points in the last 24 hours.
total: [sofa_respiration, sofa_coagulation, sofa_liver, sofa_cardiovascular, sofa_cns, sofa_renal]
""",
    "sofa_respiration": """\
highest:
- {variable: pao2_fio2, points_below: {400: 1, 300: 2}}
- variable: pao2_fio2
  when: {variable: ventilated, take: latest, over_hours: 14, above: 0}
  points_below: {200: 3, 100: 4}
take: highest
over_hours: 24
""",
    "pao2_fio2": """\
ratio: [pao2, {variable: fio2, take: latest, over_hours: 4}]
""",
    "sofa_coagulation": """\
highest:
- {variable: platelets, when: in_hospital, points_below: {150: 1, 100: 2, 50: 3, 20: 4}}
take: highest
over_hours: 24
""",
    "sofa_liver": """\
highest:
# 1.2, 2, 6 and 12 mg/dL, or 20, 33, 102 and over 204 µmol/L
- {variable: bilirubin_total, when: in_hospital, points_from: {1.169: 1, 1.929: 2, 5.963: 3, 11.98: 4}}
take: highest
over_hours: 24
""",
    "sofa_cardiovascular": """\
highest:
- {variable: map, points_below: {70: 1}}
- {variable: map_cuff, points_below: {70: 1}}
- {variable: dobutamine, points_above: {0: 2}}
- {variable: dopamine, points_above: {0: 2, 5: 3, 15: 4}}
- {variable: epinephrine, points_above: {0: 3, 0.1: 4}}
- {variable: norepinephrine, points_above: {0: 3, 0.1: 4}}
take: highest
over_hours: 24
""",
    "sofa_cns": """\
{variable: gcs, take: lowest, over_hours: 24, points_below: {15: 1, 13: 2, 10: 3, 6: 4}}
""",
    "sofa_renal": """\
highest:
# 1.2, 2, 3.5 and 5 mg/dL, or 171, 300 and over 440 µmol/L. 3.4 mg/dL is over 300 µmol/L, and yet has 2 points.
- {variable: creatinine, when: in_hospital, points_from: {1.2: 1, 1.934: 2, 3.393: 3, 3.4: 2, 3.401: 3, 4.988: 4}}
# 500 and 200 mL a day, in mL an hour
- variable: urine
  take: rate
  over_hours: 24
  cover_under_hours: 30
  max_gap_hours: 12
  points_below: {20.83: 3, 8.33: 4}
take: highest
over_hours: 24
""",
    "suspected_infection": """\
# Seymour et al., JAMA, 2016: a culture with an antibiotic in the next 72 hours, or an antibiotic with a
# culture in the next 24, timed at the first of the two. Any culture before a first antibiotic counts. A later
# antibiotic pairs only with its earliest culture.
any:
- all:
  - culture
  - {variable: antibiotic_start, within_next_hours: 72}
  - {not: {variable: antibiotic_start, within_hours: 72}}
- {variable: culture, first_before: antibiotic_start, over_hours: 72}
- all: [antibiotic_start, {not: {variable: culture, within_hours: 72}}, {variable: culture, within_next_hours: 24}]
""",
    "antibiotic_start": """\
# In hospital: an order or, where the export has no order in the 7 days before, a dose.
all:
- in_hospital
- any: [antibiotic_order, {all: [antibiotic, {not: {variable: antibiotic_order, within_hours: 168}}]}]
""",
    "kdigo_stage": """\
# KDIGO, Kidney International Supplements, 2012.
highest: [kdigo_creatinine, kdigo_urine, {variable: renal_replacement, points_above: {0: 3}}]
""",
    "kdigo_creatinine": """\
# The baseline is the lowest value of the last 7 days. The cuts take in 0.3 and 4 mg/dL, and 26.5 and 353.6 µmol/L.
highest:
- {variable: creatinine, take: rise, over_hours: 48, points_from: {0.2995: 1}}
- {variable: creatinine, take: rise_ratio, over_hours: 168, points_from: {1.5: 1, 2: 2, 3: 3}}
- variable: creatinine
  when:
    any:
    - {variable: creatinine, take: rise, over_hours: 48, at_least: 0.2995}
    - {variable: creatinine, take: rise_ratio, over_hours: 168, at_least: 1.5}
  points_from: {3.999: 3}
""",
    "kdigo_urine": """\
# After a long gap in the chart, little urine may only mean that little was written down.
highest:
- {variable: urine, take: rate, over_hours: 6, max_gap_hours: 12, per_kg: true, points_below: {0.5: 1}}
# As in the MIMIC Code Repository, stage 2 takes in an entry at its window's very start, and waits while the
# last 6 hours' entries cover 12. For KDIGO's own 12 hours, write 12 and take out `when`.
- variable: urine
  take: rate
  over_hours: 12.001
  max_gap_hours: 12
  per_kg: true
  when: {variable: urine, take: rate, over_hours: 6.001, cover_under_hours: 12, at_least: 0}
  points_below: {0.5: 2}
- {variable: urine, take: rate, over_hours: 24, max_gap_hours: 12, per_kg: true, points_below: {0.3: 3}}
# Anuria needs no weight. Any other urine says nothing without one.
- variable: urine
  take: rate
  over_hours: 12
  when: {variable: urine, take: rate, over_hours: 12, max_gap_hours: 12, below: 0.01}
  points_from: {0: 3}
""",
}


@dataclass(frozen=True)
class BuiltIn:
    """An outcome. STAGE stands for icu.task.stage."""

    words: str
    settings: str
    """Those of an icu.task with `outcome: rule` that predicts the same."""


OUTCOMES = {
    "sepsis-3": BuiltIn(
        "sepsis (Sepsis-3)",
        """\
# Singer et al. and Seymour et al., JAMA, 2016: suspected infection, with a SOFA of 2 or more from 48 hours
# before it to 24 after. SOFA before the illness is taken for 0. Onset is the later of the two.
rule:
- any:
  - all: [suspected_infection, {all: [in_icu, {variable: sofa, at_least: 2}], within_hours: 48}]
  - all: [{variable: suspected_infection, within_hours: 24}, {variable: sofa, at_least: 2}]
unknown_without: [sofa]
permit: [vital, lab]
""",
    ),
    "aki": BuiltIn(
        "acute kidney injury of KDIGO stage STAGE or higher",
        """\
# A stage that was reached in the 7 days before admission counts as present at admission.
rule:
- {variable: kdigo_stage, at_least: STAGE, within_hours: 168}
unknown_without: [kdigo_stage]
# A high creatinine that has no other to be compared with may be acute or chronic, whatever the urine.
unknown_if:
- {when: {variable: creatinine, at_least: 1.5}, without: kdigo_creatinine, within_hours: 168}
permit: [vital, lab]
""",
    ),
    "septic-shock": BuiltIn(
        "septic shock",
        """\
# After Singer et al. and Seymour et al., JAMA, 2016, without the conditions on fluids and on SOFA.
rule:
- any: [vasopressor, norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin]
- {variable: lactate, above: 2, within_hours: 6}
- {variable: culture, within_hours: 72}
- {variable: antibiotic, within_hours: 24}
unknown_if:
- when:
    all:
    - any: [vasopressor, norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin]
    - {variable: culture, within_hours: 72}
    - {variable: antibiotic, within_hours: 24}
  without: lactate
  within_hours: 24
""",
    ),
    "long-stay": BuiltIn(
        "a stay of 7 days or more",
        """\
# The longer of the two stays in Wang et al., MIMIC-Extract, 2020.
rule:
- {variable: in_icu, sustained_hours: 168}
prediction_hour: 24
""",
    ),
    "readmission": BuiltIn(
        "readmission to the ICU",
        """\
# After Lin et al., PLoS ONE, 2019: another ICU stay within 30 days. Death after discharge does not count.
rule: [next_stay]
at_discharge: true
horizon_hours: 720
""",
    ),
}


@cache
def derived_rule(name: str) -> Rule:
    return Rule.model_validate(yaml.safe_load(DERIVED[name]))


def with_stage(text: str, stage: int | None) -> str:
    return text.replace("STAGE", str(stage or 1))


@cache
def outcome_settings(name: str, stage: int | None) -> dict[str, Any]:
    return yaml.safe_load(with_stage(OUTCOMES[name].settings, stage))
