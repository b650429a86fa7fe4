"""One random hospital gives the same labels and values in every format."""

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings

from tests.icu.sources.one_hospital.reading import as_read
from tests.icu.sources.one_hospital.records import FIRST_DAYS, LABS, VITALS, hospitals
from tests.icu.sources.one_hospital.writers import WRITERS

HOSPITALS_PER_ZONE = 1
"""Raise it for a deeper search."""


def assert_read_rightly(form, records, export_folder, workspace_folder):
    export = WRITERS[form](records, export_folder)
    source = {"format": form, "path": str(export_folder), "time_zone": records.zone.key} | export.source
    stays, values = as_read(workspace_folder, source, [*VITALS, *LABS, "male"])
    ids = export.stay_ids or {str(stay.id): stay.id for *_, stay in records.stays}
    labels = {
        ids.get(row.stay_id, row.stay_id): (int(row.patient_id), row.label if pd.isna(row.left_out) else None)
        for row in stays.itertuples()
    }
    assert labels == export.records.labels()
    found = {(ids[row.stay_id], row.variable, row.hour): row.value for row in values.itertuples()}
    assert found == pytest.approx(export.records.values(), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("zone", FIRST_DAYS)
def test_each_format_gives_what_happened(tmp_path_factory, zone, form):
    # Reading takes a second, which is too long for shrinking.
    @seed(zone)
    @settings(
        max_examples=HOSPITALS_PER_ZONE,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(hospitals(zone))
    def read(records):
        # Hypothesis begins with the plainest hospital, which has no corrections.
        assume(any(result.correction for *_, result in records.results))
        assert_read_rightly(
            form, records, tmp_path_factory.mktemp("export"), tmp_path_factory.mktemp("workspace")
        )

    read()
