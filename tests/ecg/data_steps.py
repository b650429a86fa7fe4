"""The ECG steps from ingest to signals, without a workspace."""

from wardflow.config.split import Split
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import EcgData
from wardflow.ecg.data.signal_store import build_signals
from wardflow.ecg.data.validate import validate
from wardflow.ecg.outcomes.cohort import write_cohort
from wardflow.ecg.sources.ingest import ingest


def run_data_steps(archive, format, work, shared, **settings):
    """Each step's output goes to a folder in `work`. The stores and the quarantine lie in `shared`."""
    config = EcgData(source={"format": format, "path": str(archive)}, **settings)
    labels, contract, quarantine = config.labels, config.contract, shared / "quarantine"
    folders = [work / step for step in ("ingest", "validate", "labels", "signals")]
    for folder in folders:
        folder.mkdir(parents=True)
    ingested, validated, labelled, signals = folders
    ingest(Source.scan(archive), format, labels, ingested, Store(shared / "parsed"))
    validate(ingested, validated, quarantine, Store(shared / "checked", contract.model_dump_json()), contract)
    write_cohort(
        ingested,
        validated,
        labelled,
        quarantine,
        format=format,
        labels=labels,
        contract=contract,
        split=Split(),
    )
    build_signals(labelled, contract, signals)
    return work
