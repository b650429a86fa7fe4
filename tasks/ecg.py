"""The ECG steps: from an archive to signals, a predictor, the DR-VAE that explains it, and their test."""

from wardflow.core.summary import write_summary
from wardflow.ecg.config import READING_KEYS, Ecg
from wardflow.tasks.engine.stage import Run, step


@step(
    after=["manifest"],
    params=["ecg.source.format", "ecg.source.encoding", *(f"ecg.{key}" for key in READING_KEYS)],
    cache=False,
)
def ingest(run: Run[Ecg]) -> None:
    from wardflow.ecg.sources.ingest import ingest

    source, labels, forgotten = run.config.source, run.config.labels, run.workspace.forgotten()
    ingest(run.source(), source.format, labels, run.out, run.store, forgotten, source.encoding)


@step(after=["ingest"], params=["ecg.contract"], cache=False)
def validate(run: Run[Ecg]) -> None:
    from wardflow.ecg.data.validate import validate

    validate(run.inputs["ingest"], run.out, run.quarantine, run.store, run.config.contract)


@step(after=["ingest", "validate"], params=["ecg.source.format", "ecg.labels", "ecg.contract", "split"])
def labels(run: Run[Ecg]) -> None:
    from wardflow.ecg.outcomes.cohort import write_cohort

    write_cohort(
        run.inputs["ingest"],
        run.inputs["validate"],
        run.out,
        run.quarantine,
        format=run.config.source.format,
        labels=run.config.labels,
        contract=run.config.contract,
        split=run.params.split,
    )


@step(after=["labels"], params=["ecg.contract"])
def signals(run: Run[Ecg]) -> None:
    from wardflow.ecg.data.signal_store import build_signals

    build_signals(run.inputs["labels"], run.config.contract, run.out)


@step(
    after=["signals"],
    params=["seed", "ecg.network", "ecg.compute"],
    when=lambda ecg: bool(ecg.network.import_path),
)
def trial(run: Run[Ecg]) -> None:
    """All training waits for this, so a fault in the user's code stops it. Its output never changes."""
    from wardflow.ecg.models.predictor import computing
    from wardflow.ecg.models.train_predictor import tried_network
    from wardflow.ecg.signals import Signals

    with computing(run.config.compute), run.workspace.scratch() as scratch:
        tried_network(
            Signals(run.inputs["signals"]), run.config, run.workspace.root, scratch, run.params.seed
        )
    write_summary(run.out, {"passed": True})


@step(after=["signals", "trial"], params=["seed", "ecg.corex"], weights=True)
def corex(run: Run[Ecg]) -> None:
    from wardflow.ecg.models.factors import fit_ecg_factors
    from wardflow.ecg.signals import Signals

    signals = Signals(run.inputs["signals"])
    summary = fit_ecg_factors(signals, run.config.corex, run.params.seed, run.out)
    write_summary(run.out, summary)


@step(
    after=["signals", "trial"], params=["seed", "ecg.predictor", "ecg.network", "ecg.compute"], weights=True
)
def predictor(run: Run[Ecg]) -> None:
    from wardflow.ecg.models.predictor import computing
    from wardflow.ecg.models.train_predictor import train_own_predictor, train_predictor
    from wardflow.ecg.signals import Signals

    config, signals = run.config, Signals(run.inputs["signals"])
    with computing(config.compute):
        if config.network.import_path:
            with run.workspace.scratch() as scratch:
                train_own_predictor(signals, config, run.workspace.root, run.out, scratch, run.params.seed)
        else:
            train_predictor(
                signals,
                config.predictor,
                run.out,
                run.store,
                seed=run.params.seed,
                device=config.compute.device,
            )


@step(after=["signals", "predictor"], params=["seed", "ecg.drvae", "ecg.compute"], weights=True)
def drvae(run: Run[Ecg]) -> None:
    from wardflow.ecg.models.predictor import Predictor, computing
    from wardflow.ecg.models.train_autoencoders import train_autoencoders
    from wardflow.ecg.signals import Signals

    config, signals = run.config, Signals(run.inputs["signals"])
    with computing(config.compute):
        predictor = Predictor.load(run.inputs["predictor"], config.compute.device)
        train_autoencoders(signals, predictor, config.drvae, run.out, run.params.seed)


@step(after=["signals", "predictor", "drvae"], params=["seed"])
def evaluate(run: Run[Ecg]) -> None:
    from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
    from wardflow.ecg.models.evaluation import evaluate
    from wardflow.ecg.models.predictor import SCORING, Predictor, computing
    from wardflow.ecg.signals import Signals

    with computing(SCORING):
        predictor = Predictor.load(run.inputs["predictor"], SCORING.device)
        autoencoders = BeatAutoencoders.load(run.inputs["drvae"], predictor)
        evaluate(Signals(run.inputs["signals"]), predictor, autoencoders, run.out, run.params.seed)


STEPS = [ingest, validate, labels, signals, trial, corex, predictor, drvae, evaluate]
