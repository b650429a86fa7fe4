"""Linear CorEx on training patients: ICU values, ICU ordering habits and the shape of ECG beats."""

from wardflow.files import write_json
from wardflow.tasks.stage import Run, stage


@stage(after=["icu_grid"], params=["seed", "icu.corex"], model=True)
def icu_corex(run: Run) -> None:
    from wardflow.operations.factors_icu import fit_icu_factors

    summary = fit_icu_factors(run.input("icu_grid"), run.params.icu_branch.corex, run.params.seed, run.out)
    write_json(run.out / "summary.json", summary)


@stage(after=["ecg_signals"], params=["seed", "ecg.corex"], model=True)
def ecg_corex(run: Run) -> None:
    from wardflow.ecg.signals import Signals
    from wardflow.operations.factors_ecg import fit_ecg_factors

    signals = Signals(run.input("ecg_signals"))
    summary = fit_ecg_factors(signals, run.params.ecg_branch.corex, run.params.seed, run.out)
    write_json(run.out / "summary.json", summary)


STAGES = [icu_corex, ecg_corex]
