"""`wardflow evaluate` for an exported model, which does not know the patients that it learnt from."""

from collections.abc import Sequence
from pathlib import Path

from wardflow.core.errors import ConfigError
from wardflow.core.workspace import Workspace
from wardflow.evaluation.assessor import Export
from wardflow.operations.evaluate.assess import Subject, assess
from wardflow.operations.evaluate.results import Evaluation
from wardflow.operations.evaluate.run import export_to_evaluate, require_room, write_evaluation
from wardflow.operations.portable.model import PortableModel, private_folder
from wardflow.operations.portable.model_file import is_model_file


def evaluate_file(
    file: str | Path,
    path: str,
    out: Path,
    *,
    beside: Sequence[str] = (),
    params: Path | None = None,
    allow_code: bool = False,
) -> Evaluation:
    """Judge the model on a labelled export, and write the report to the folder `out`.

    `beside` names other model files, or scores in the export. `params` holds another hospital's mapping.
    """
    variables, here = [name for name in beside if not is_model_file(name)], Workspace(Path())
    if any("@" in name for name in variables):
        raise ConfigError(
            "Beside a model file, --beside takes other model files and the export's own scores."
        )
    models = [PortableModel(name, allow_code=allow_code) for name in (file, *filter(is_model_file, beside))]
    if len({model.version.name for model in models}) < len(models):
        raise ConfigError(
            "Two of the model files hold versions of the same name, which a report cannot tell apart."
        )
    if params:
        export = export_to_evaluate(here, models[0].version, path, params)
    else:
        export = Export(here.locate(path), models[0].reading(), is_elsewhere=False)
    if isinstance(export.path, Path) and not export.path.exists():
        raise ConfigError("PATH does not exist.")
    require_room(out, export.path)
    subject, *rivals = map(_subject, models)
    with private_folder() as scratch:
        result = assess(
            subject, export, scratch, rivals, variables, models[0].version.record()["params"]["seed"]
        )
    write_evaluation(subject, result, out)
    return result


def _subject(model: PortableModel) -> Subject:
    version = model.version
    return Subject(
        version.name, model.branch, model.watched(), model.contract, version.predicts, version.synthetic
    )
