"""Validated, explained and versioned models from a hospital's ICU and ECG exports."""

import os

# Prefect sends its first event while it is imported, so these come before anything else.
# Child processes inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)
