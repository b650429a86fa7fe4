"""Settings for running unattended. None of them changes a model."""

import re
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from wardflow.config.section import Section

FLOWS = ("retrain", "score", "monitor")


def _cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("it needs five fields")
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f'not a cron schedule such as "0 2 * * *": {error}') from None
    return text


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone's name, such as Europe/Berlin") from None
    return name


def _without_password(text: str) -> str:
    parts = urlsplit(text)
    if parts.password or {"password", "pwd"} & {key.lower() for key in parse_qs(parts.query)}:
        raise ValueError("params.yaml must hold no password. Give it in the environment, such as PGPASSWORD")
    return text


def _guarded(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme not in ("tcp", "tls") or not parts.hostname or not parts.port:
        raise ValueError("not a scheduler's address, such as tls://dask.example:8786")
    if parts.scheme == "tcp" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError(
            "beyond 127.0.0.1, use tls://. Whoever reaches a plain scheduler can read the workspace"
        )
    return address


def _model_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]*(@([0-9]{1,9}|latest|champion))?", name := name.strip().lower()):
        raise ValueError("not a version's name, such as icu@4 or icu@latest")
    return name


ModelName = Annotated[str, AfterValidator(_model_name)]
Cron = Annotated[str, AfterValidator(_cron)]
Address = Annotated[str, AfterValidator(_without_password)]


class Runs(Section):
    stage_limit_minutes: float = Field(720, gt=0, description="A stage that takes longer is stopped.")
    retry_seconds: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        (5, 30, 120),
        description="Waits before each new try at a source that is away or changing. Bad data get none.",
    )
    keep_logs_days: int = Field(30, ge=1, description="Older logs are deleted after a run.")


class Workers(Section):
    cores: int | None = Field(
        None, ge=1, description="Stages and jobs at once on this machine. null: one a core, up to 8."
    )
    scheduler: Annotated[Address, AfterValidator(_guarded)] | None = Field(
        None, description="A dask.distributed scheduler, such as tls://dask.example:8786. null: this machine."
    )
    wait_seconds: float = Field(60, gt=0, description="How long to wait for the scheduler, or for a worker.")


class Schedules(Section):
    retrain: Cron | None = Field("0 2 * * *", description="A cron schedule, or null for triggers only.")
    score: Cron | None = Field(None, description="Scores each model's scoring.path with its champion.")
    monitor: Cron | None = Field(None, description="Compares each model's new data with its champion's.")


class Serve(Section):
    schedules: Schedules = Field(Schedules(), description="When each flow runs.")
    time_zone: Annotated[str, AfterValidator(_zone)] = Field("UTC", description="Of the schedules.")
    grace_minutes: float = Field(60, ge=0, description="`status` fails when a flow is later than this.")
    port: int = Field(4200, ge=1, le=65535, description="Of the Prefect server and its UI, on 127.0.0.1.")
    database: Address | None = Field(
        None,
        description="For the server, such as postgresql://user@host/prefect. null: SQLite in the workspace.",
    )
    api_url: Address | None = Field(
        None,
        description="Your own Prefect server, such as https://prefect.example/api. Then none is started.",
    )


class Notify(Section):
    webhook: Address | None = Field(
        None,
        description="Gets each event as a JSON POST. For a secret address, set WARDFLOW_WEBHOOK instead.",
    )
    command: tuple[str, ...] = Field(
        (), description="A program and its arguments. It gets the JSON on its input."
    )
    heartbeat: Address | None = Field(
        None,
        description="Gets a POST after every flow, so that a monitor can notice silence. Or WARDFLOW_HEARTBEAT.",
    )


class Arrival(Section):
    marker: str | None = Field(None, description="A file that says the export is complete, such as _SUCCESS.")
    wait_minutes: float = Field(60, ge=0, description="How long a run waits for the marker.")
    max_age_hours: float | None = Field(
        None, gt=0, description="Refuse an export whose newest file is older."
    )


class Feed(Arrival):
    max_drop: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Refuse when records, a common variable's coverage, or a model's labelled cohort or cases, fell "
        "by more than this share since the newest version. 1 accepts any fall.",
    )


class ScoringFeed(Arrival):
    max_stall_hours: float | None = Field(
        6, gt=0, description="The score flow fails when no newer data have come for so long. null: never."
    )
    max_drop: float = Field(
        1,
        ge=0,
        le=1,
        description="Refuse when records fell by more than this share since the last export. 1 accepts any fall.",
    )


class Scoring(Section):
    path: Address | None = Field(
        None, description="New data for the score and monitor flows. null: neither runs."
    )
    format: str | None = Field(None, description="Of that path. null: the champion's.")
    models: tuple[ModelName, ...] = Field(
        (),
        description="Versions that the score flow also runs on that path, such as [icu@4]. All but a champion are "
        "challengers: their scores are logged for `evaluate --logged`, and delivered nowhere.",
    )
    out: Address | None = Field(
        None, description="A .parquet or .csv file, or a database's URL. null: data/scores/<model>.parquet."
    )
    table: str = Field("wardflow_scores", description="For a database. The model's name is added to it.")
    feed: ScoringFeed = Field(
        ScoringFeed(), description="Whether that path is complete, fresh and advancing."
    )


class Monitoring(Section):
    retrain_on_drift: bool = Field(
        False, description="Whether drift that the monitor flow finds starts a retrain."
    )


class Operated(Section):
    feed: Feed = Field(
        Feed(), description="Whether tonight's export is complete, fresh and as large as before."
    )
    scoring: Scoring = Field(Scoring(), description="What the score flow reads and writes.")
    monitoring: Monitoring = Field(Monitoring(), description="What the monitor flow does about drift.")
