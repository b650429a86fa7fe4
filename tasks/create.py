"""Makes a workspace."""

from collections.abc import Mapping
from pathlib import Path

from wardflow.config.decisions import open_choices, without_open_choices
from wardflow.config.document import parse_params, render_params
from wardflow.config.params import Params
from wardflow.core.branch import branch_named
from wardflow.core.dvc_repo import ensure_repo
from wardflow.core.errors import ConfigError
from wardflow.core.files import write_text
from wardflow.core.workspace import Workspace
from wardflow.tabular.encoding import UTF_8, codec_name
from wardflow.tasks.demo import DEMO
from wardflow.tasks.engine.runner import refresh_dvc_yaml
from wardflow.tasks.table import stage_table


def init_workspace(
    folder: Path, sources: Mapping[str, tuple[str, str]], encoding: str = UTF_8
) -> tuple[Workspace, dict[str, str]]:
    """A workspace for the given format and path of each branch, and the question of each setting left open."""
    if not sources:
        raise ConfigError("Name at least one source, such as --icu sepsis-2019=DIR or --ecg ptb-xl=DIR.")
    try:
        encoding = codec_name(encoding)
    except ValueError as error:
        raise ConfigError(f"--encoding: {error}.") from None
    _require_room(folder)
    sections = {}
    for branch, (format, text) in sources.items():
        path = Path(text).expanduser().absolute()
        if "://" not in text and not path.exists():
            raise ConfigError(f"The path given for --{branch} does not exist.")
        if folder.resolve().is_relative_to(path.resolve()):
            raise ConfigError(
                f"The workspace would lie inside the {branch} source. Choose a folder outside it."
            )
        sections[branch] = branch_named(branch).draft(
            format.lower(), text if "://" in text else str(path), encoding
        )
    questions = open_choices(sections)
    return create_workspace(folder, parse_params(without_open_choices(sections)), questions), questions


def demo_workspace(folder: Path) -> Workspace:
    """The synthetic hospital's workspace, made unless it is there already."""
    if (folder / "params.yaml").exists() and (workspace := Workspace.open(folder)).params().synthetic:
        return workspace
    return create_workspace(folder, parse_params(DEMO))


def _require_room(folder: Path) -> None:
    if Workspace(folder).params_file.exists():
        raise ConfigError(f"{folder} is a workspace already. Edit its params.yaml, or choose another folder.")
    # Runs clear folders under these names, and must not take somebody's own files for theirs.
    taken = [
        name
        for name in ("data", "models", "reports", "registry", "logs", "dvc.yaml", ".dvc")
        if (folder / name).exists()
    ]
    if taken or folder.is_file():
        raise ConfigError(
            f"{folder / taken[0] if taken else folder} is in the way. Choose a new or empty folder."
        )


def create_workspace(folder: Path, params: Params, questions: Mapping[str, str] | None = None) -> Workspace:
    """`questions` are the settings to leave open, by dotted key."""
    _require_room(folder)
    workspace = Workspace(folder.resolve())
    workspace.root.mkdir(parents=True, exist_ok=True)
    workspace.root.chmod(0o700)
    for name in ("data", "models", "reports", "registry", "logs"):
        (workspace.root / name).mkdir(mode=0o700)
    ensure_repo(workspace)
    refresh_dvc_yaml(workspace, stage_table(params))
    write_text(workspace.params_file, render_params(params, questions))
    return workspace
