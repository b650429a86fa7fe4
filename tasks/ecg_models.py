"""The ECG models: train the predictor, explain it with a DR-VAE, and evaluate both on test patients."""

from wardflow.tasks.engine.stage import Run, stage


@stage(after=["ecg_signals"], params=["seed", "ecg.predictor", "ecg.compute"], model=True)
def ecg_predictor(run: Run) -> None:
    from wardflow.ecg.models.predictor import computing
    from wardflow.ecg.models.train import train_predictor
    from wardflow.ecg.signals import Signals

    config, signals = run.params.ecg_branch, Signals(run.input("ecg_signals"))
    with computing(config.compute):
        train_predictor(
            signals, config.predictor, run.out, run.store, seed=run.params.seed, device=config.compute.device
        )


@stage(after=["ecg_signals", "ecg_predictor"], params=["seed", "ecg.drvae", "ecg.compute"], model=True)
def ecg_drvae(run: Run) -> None:
    from wardflow.ecg.models.generative import train_explainer
    from wardflow.ecg.models.predictor import Predictor, computing
    from wardflow.ecg.signals import Signals

    config, signals = run.params.ecg_branch, Signals(run.input("ecg_signals"))
    with computing(config.compute):
        predictor = Predictor.load(run.input("ecg_predictor"), config.compute.device)
        train_explainer(signals, predictor, config.drvae, run.out, run.params.seed)


@stage(after=["ecg_signals", "ecg_predictor", "ecg_drvae"], params=["seed"])
def ecg_evaluate(run: Run) -> None:
    from wardflow.ecg.models.evaluation import evaluate
    from wardflow.ecg.models.generators import Explainer
    from wardflow.ecg.models.predictor import SCORING, Predictor, computing
    from wardflow.ecg.signals import Signals

    with computing(SCORING):
        predictor = Predictor.load(run.input("ecg_predictor"), SCORING.device)
        explainer = Explainer.load(run.input("ecg_drvae"), predictor)
        evaluate(Signals(run.input("ecg_signals")), predictor, explainer, run.out, run.params.seed)


STAGES = [ecg_predictor, ecg_drvae, ecg_evaluate]
