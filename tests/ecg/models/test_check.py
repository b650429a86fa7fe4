from tests.support import make_workspace, set_params
from wardflow.core.workspace import Workspace
from wardflow.ecg.report.check import check
from wardflow.ecg.synthetic import write_archive


def test_check_counts_every_fate_names_nobody_and_keeps_no_samples(tmp_path):
    write_archive(tmp_path / "archive", 120, seed=0)
    root = make_workspace(tmp_path / "study", {"ecg": {"source": {"format": "files", "path": "../archive"}}})
    report = check(Workspace(root))
    fates, leads, labels = (table.rows for table in report.tables)
    assert report.refusal is None
    assert dict(fates)["Set aside: the header is malformed"] == 1
    assert dict(fates)["Left out: the labels are unknown"] == 1
    assert fates[0][1] == sum(count for _, count in fates[1:]) == 120
    assert (dict(leads)["I"], dict(leads)["V4"], len(labels)) == ("100.0%", "99.2%", 3)
    assert "ecg0000" not in repr(report) and "S0000" not in repr(report)
    assert "ecg000067" in (root / "data/quarantine/ecg-check/set-aside.csv").read_text()
    assert not list((root / "data").rglob("*.parquet"))

    set_params(root, {"ecg.contract.min_records": 500})
    refused = check(Workspace(root))
    assert "500 or more ECGs" in refused.refusal and refused.tables == report.tables
