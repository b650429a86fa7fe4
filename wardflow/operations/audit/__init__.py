"""An auditor's questions. The answers hold no patient data, need no network, and can be had during a run."""
