from tests.support import make_workspace, set_params
from wardflow.core.workspace import Workspace
from wardflow.ecg.synthetic import write_archive
from wardflow.tasks.check import check_sources


def test_check_counts_every_fate_names_nobody_and_keeps_no_samples(tmp_path):
    write_archive(tmp_path / "archive", 120, seed=0)
    root = make_workspace(tmp_path / "study", {"ecg": {"source": {"format": "files", "path": "../archive"}}})
    report = check_sources(Workspace(root))["ecg"]
    fates, leads, cohort, labels = (table.rows for table in report.tables)
    assert report.refusal is None
    assert dict(fates)["Set aside: the header is malformed"] == 1
    assert dict(cohort)["Left out: the labels are unknown"] == 1
    assert fates[0][1] == sum(count for _, count in fates[1:]) == 120
    assert fates[-1][1] == cohort[0][1] == sum(count for _, count in cohort[1:])
    assert (dict(leads)["I"], dict(leads)["V4"], len(labels)) == ("100.0%", "99.2%", 3)
    assert "ecg0000" not in repr(report) and "S0000" not in repr(report)
    assert "ecg000067" in (root / "data/quarantine/ecg/set-aside.csv").read_text()
    assert not list((root / "data").rglob("*.parquet"))

    set_params(root, {"ecg.compute.device": "cuda:99"})
    refused = check_sources(Workspace(root), tmp_path / "out")["ecg"]
    assert refused.exit_code == 2 and "ecg.compute.device" in refused.refusal
    assert "--out has no files" in refused.remarks[-1] and not (tmp_path / "out").exists()

    set_params(root, {"ecg.contract.min_records": 500})
    refused = check_sources(Workspace(root))["ecg"]
    assert "500 or more ECGs" in refused.refusal and refused.tables == report.tables

    set_params(root, {"ecg.contract.max_set_aside": 0})
    refused = check_sources(Workspace(root))["ecg"]
    assert "2 of 120 ECGs were set aside" in refused.refusal and refused.tables == report.tables[:2]
