"""Which parts of the heartbeat vary together between patients."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.config.corex import Corex
from wardflow.core.splits import sample_patients
from wardflow.ecg.data.beat_frame import R_INDEX
from wardflow.ecg.data.beats import representative_beats
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.signals import Signals
from wardflow.evaluation.factors import Study, run_study
from wardflow.evaluation.results import CorexSummary
from wardflow.waveforms.channels import LEADS

# From before the P wave to the end of T at usual rates. Further out, many beats hold only padding.
_SAMPLES = np.arange(-24, 44)
TIMES_MS = _SAMPLES * 1000 // RATE_HZ
VARIABLES = {f"{lead} {time:+d} ms": (lead, int(time)) for lead in LEADS for time in TIMES_MS}
# Where each wave usually ends, from the R peak.
_WAVE_ENDS_MS = {"P": -90, "PR": -50, "QRS": 50, "ST": 140, "T": np.inf}


def fit_ecg_factors(signals: Signals, config: Corex, seed: int, out: Path) -> CorexSummary:
    """Save a fit of beat shapes under `out`, and return its summary."""
    beats = beat_table(signals, "train", config.max_patients)
    patients = signals.records["patient_id"].to_numpy()[beats.index]
    study = Study(
        "Parts of the heartbeat that vary together",
        sample=beats,
        patients=patients,
        units=np.arange(len(beats)),
        outcomes=pd.DataFrame(signals.labels[beats.index], index=patients, columns=signals.label_names),
        validation=beat_table(signals, "validation", config.max_patients // 8),
        shards=lambda: [beats],
        fitted_patients=len(beats),
        name_factor=_name,
    )
    model, summary = run_study(study, config, seed, out / "beats")
    if model is not None and "skipped" not in summary:
        factors = model.labels_.reshape(len(LEADS), -1).tolist()
        summary["layout"] = {"leads": list(LEADS), "times_ms": TIMES_MS.tolist(), "factors": factors}
    return {"fits": {"beats": summary}}


def beat_table(signals: Signals, split: str, count: int) -> pd.DataFrame:
    """The usual beat of one ECG each of at most `count` patients, in millivolts, indexed by record position."""
    records = signals.records.iloc[signals.indices(split)].drop_duplicates("patient_id")
    chosen = records.index[records["patient_id"].isin(sample_patients(records["patient_id"], count))]
    beats = representative_beats(signals, chosen.tolist())
    rows = np.reshape(
        [beat.waveform_mv[:, R_INDEX + _SAMPLES] for beat in beats.values()], (-1, len(VARIABLES))
    )
    return pd.DataFrame(rows, index=np.array(list(beats), dtype=np.int64), columns=list(VARIABLES))


def _name(correlations: pd.Series) -> str:
    """The waves, leads and times in which a factor explains the most variance."""
    leads, times_ms = zip(*(VARIABLES[name] for name in correlations.index), strict=True)
    waves = np.array(list(_WAVE_ENDS_MS))[np.searchsorted(list(_WAVE_ENDS_MS.values()), times_ms)]

    def main(places: ArrayLike, order: Iterable[str]) -> list[str]:
        explained = (correlations**2).groupby(np.asarray(places)).sum()
        return [place for place in order if place in explained[explained >= explained.max() / 2]]

    main_leads = main(leads, LEADS)
    where = "all leads" if len(main_leads) == len(LEADS) else ", ".join(main_leads)
    start, end = np.quantile(times_ms, [0.1, 0.9], weights=correlations**2 + 1e-9, method="inverted_cdf")
    return f"{' and '.join(main(waves, _WAVE_ENDS_MS))} in {where} ({start:+.0f} to {end:+.0f} ms)"
