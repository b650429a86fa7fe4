"""The ECG branch's report."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.ecg.report import data as ecg_data
from wardflow.ecg.report import morphs as ecg_morphs
from wardflow.ecg.report.words import label_names
from wardflow.ecg.results import EcgEvaluation, EcgResults, LeadSet, PredictorSummary
from wardflow.evaluation.results import BinaryEvaluation
from wardflow.reports import curves, factors
from wardflow.reports.blocks import COLOURS, Section, cell, count, details, note, paragraph, table, tiles
from wardflow.waveforms.channels import LEADS

_TRAINED_ELSEWHERE = "Its weights were trained elsewhere. If it saw these patients, the figures flatter."
_FEWER_LEADS = (
    "The first row is the test ECGs as they are. Each other is those that have these leads, with the rest masked. "
    "A file with leads I and II has its other limb leads derived."
)
_OWN_CALIBRATIONS = (
    "Each row has its own calibration, which scoring applies to an ECG with just those leads. Slope and intercept "
    "are of all labels' risks together, and ideally 1 and 0. Any other set of leads gets the first row's "
    "calibration, and a caution. To calibrate one, add it to ecg.predictor.lead_sets."
)
_ONE_CALIBRATION = "This version is calibrated for the first row only. With fewer leads, its risks are not."


def sections(results: EcgResults) -> list[Section]:
    names = _names(results)
    return [
        results_section(results),
        *ecg_morphs.sections(results["drvae"], results["evaluate"]["reconstruction"], names),
        *ecg_data.sections(results, names),
        *(
            factors.sections(results["corex"], lambda name: names.get(name, name))
            if "corex" in results
            else []
        ),
    ]


def results_section(results: EcgResults) -> Section:
    return Section(
        "Results on test patients", _results(results["evaluate"], results["predictor"], _names(results))
    )


def _names(results: EcgResults) -> dict[str, str]:
    return label_names(
        results["evaluate"]["labels"], results["ingest"]["format"] if "ingest" in results else None
    )


def _results(test: EcgEvaluation, predictor: PredictorSummary, names: Mapping[str, str]) -> list[Markup]:
    if test["patients"] is None or test["patients"] < MIN_PATIENTS:
        return [note(f"The cohort is too small to judge: it has under {MIN_PATIENTS} test patients.")]
    labels, macro = {names[label]: result for label, result in test["labels"].items()}, test["macro"]
    common = sorted(labels, key=lambda name: -(labels[name]["cases"] or 0))[: len(COLOURS)]
    scope = "each label" if len(common) == len(labels) else f"the {len(common)} most common labels"
    network = (
        f"The network {predictor['import_path']}" if "import_path" in predictor else "A convolutional model"
    )
    headline = {
        "Macro AUROC": cell(macro["auroc"]["value"]),
        "Macro AUPRC": cell(macro["auprc"]["value"]),
        "Test patients": cell(test["patients"]),
    }
    return [
        tiles(headline),
        paragraph(
            f"{network} of {predictor['weights']:,} weights gives each label a risk, which is "
            f"calibrated on validation patients. Macro AUROC is {cell(macro['auroc'])}: the mean over the labels "
            "that some test ECGs have and others lack, with a 95% interval by patient."
        ),
        curves.performance(
            {name: labels[name] for name in common}, f"About {count(test['records'])} test ECGs, for {scope}."
        ),
        *([] if predictor["epochs"] else [note(_TRAINED_ELSEWHERE)]),
        *_cautions(labels, [names.get(label, label) for label in predictor["uncalibrated"]]),
        curves.metrics_table(labels, "Label"),
        *([_lead_sets(test["lead_sets"], len(labels))] if test["lead_sets"] else []),
        *([details("By subgroup", curves.subgroup_table(test["subgroups"]))] if test["subgroups"] else []),
    ]


def _lead_sets(sets: Sequence[LeadSet], labels: int) -> Markup:
    lines = [row["calibration"] for row in sets if "calibration" in row]
    which = ["all" if len(row["leads"]) == len(LEADS) else ", ".join(row["leads"]) for row in sets]
    columns: dict[str, Sequence[object]] = {"Leads": which, "Macro AUROC": [row["auroc"] for row in sets]}
    if lines:
        columns["Calibration slope"] = [line["slope"] for line in lines]
        columns["Intercept"] = [line["intercept"] for line in lines]
        columns["Labels calibrated"] = [f"{labels - len(line['uncalibrated'])} of {labels}" for line in lines]
    return details(
        "With fewer leads",
        table(list(columns), zip(*columns.values(), strict=True)),
        paragraph(_FEWER_LEADS),
        paragraph(_OWN_CALIBRATIONS if lines else _ONE_CALIBRATION),
    )


def _cautions(labels: Mapping[str, BinaryEvaluation], uncalibrated: list[str]) -> list[Markup]:
    few = f"with under {MIN_PATIENTS} {{}} patients who have the label, or who lack it"
    named = {
        f"Too few to judge, {few.format('test')}": [name for name in labels if labels[name]["cases"] is None],
        f"Left uncalibrated, {few.format('validation')}": uncalibrated,
    }
    return [note(f"{caution}: {', '.join(names)}.") for caution, names in named.items() if names]
