"""Six months of a synthetic hospital: a good retrain, a degraded one, a rollback and a deleted export."""

import json
import shutil

from tests.support import ICU, answer, command, dvc_repro, make_workspace, set_params, wardflow

APPROVAL = ["--by", "Dr Osei", "--reason", "Reviewed by the committee"]


def six_months(root):
    from wardflow.icu.synthetic import write_hospital

    write_hospital(root / "stays", 900, 1)
    stays = sorted((root / "stays").rglob("*.psv"), key=lambda path: path.name)
    # Scoring through the trees alone keeps torch out of most commands.
    source = {"source": {"format": "sepsis-2019", "path": str(root / "export")}, "ship": "trees"}
    study, runs = make_workspace(root / "study", {"icu": {**ICU, **source}}), {}

    def arrive(paths, folder):
        for path in paths:
            (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / path.parent.name)

    arrive(stays[:700], root / "export")
    arrive([*stays[:10], *stays[-10:]], root / "ward")
    runs["january"] = answer(study, "run")
    wardflow("-C", study, "promote", "icu@1", *APPROVAL)
    wardflow("-C", study, "score", "icu", root / "ward", "--out", root / "january.csv")
    command("openssl", "genpkey", "-algorithm", "ed25519", "-out", root / "january.pem")
    command("openssl", "pkey", "-in", root / "january.pem", "-pubout", "-out", root / "january.pub")
    wardflow("-C", study, "audit", "head", "--out", root / "january.json", "--key", root / "january.pem")

    arrive(stays[700:880], root / "export")
    set_params(study, {"icu.promotion": "automatic"})
    dvc_repro(study)
    wardflow("-C", study, "score", "icu", root / "ward", "--out", root / "march.csv")

    set_params(study, {"icu.trees": {"bags": 1, "rounds": 1, "leaves": 2}})
    runs["may"] = answer(study, "run", code=4)

    wardflow("-C", study, "rollback", "icu", "--by", "Dr Osei", "--reason", "Too many alerts on ward 4")
    (root / "export").rename(root / "export-as-it-was")
    (root / "runs.json").write_text(json.dumps(runs))
