"""Linear CorEx on training patients: ICU values, ICU ordering habits and the shape of ECG beats."""

from wardflow.core.files import write_json
from wardflow.tasks.engine.stage import Run, stage


@stage(after=["icu_grid"], params=["seed", "icu.corex"], model=True)
def icu_corex(run: Run) -> None:
    from wardflow.icu.models.factors import fit_icu_factors

    summary = fit_icu_factors(run.input("icu_grid"), run.params.icu_branch.corex, run.params.seed, run.out)
    write_json(run.out / "summary.json", summary)


@stage(after=["ecg_signals"], params=["seed", "ecg.corex"], model=True)
def ecg_corex(run: Run) -> None:
    from wardflow.ecg.models.factors import fit_ecg_factors
    from wardflow.ecg.signals import Signals

    signals = Signals(run.input("ecg_signals"))
    summary = fit_ecg_factors(signals, run.params.ecg_branch.corex, run.params.seed, run.out)
    write_json(run.out / "summary.json", summary)


STAGES = [icu_corex, ecg_corex]
