import shutil
import subprocess

import pandas as pd
import pytest

from tests.support import answer, command, free_port, lacking, wait_for_port, wardflow
from wardflow.core.files import hash_tree
from wardflow.core.workspace import Workspace
from wardflow.registry.promotion import promote


@pytest.fixture(params=["folder", "s3"])
def remote(request, tmp_path):
    """An address, and the environment that reaches it."""
    if request.param == "folder":
        yield str(tmp_path / "remote"), {}
        return
    if not shutil.which("rclone"):
        lacking("rclone, for its S3 server, is not on PATH")
    (tmp_path / "s3" / "bucket").mkdir(parents=True)
    port = free_port()
    words = [
        "rclone",
        "serve",
        "s3",
        "--addr",
        f"127.0.0.1:{port}",
        "--auth-key",
        "key,secret",
        tmp_path / "s3",
    ]
    with subprocess.Popen([*words, "--config", "/dev/null"], stderr=subprocess.DEVNULL) as server:
        wait_for_port(port)
        keys = {
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        yield (
            "s3://bucket/study",
            {**keys, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_EC2_METADATA_DISABLED": "true"},
        )
        server.terminate()


def test_the_address_alone_brings_a_lost_workspace_back(audited, hospital, remote, tmp_path):
    address, env = remote
    assert answer(audited, "backup", address, **env)["sent"] > 50
    assert answer(audited, "backup", address, **env)["sent"] == 0
    lasting = {name: hash_tree(audited / name) for name in ("registry", "data/predictions")}
    params = (audited / "params.yaml").read_text()
    shutil.rmtree(audited)
    wardflow("restore", address, tmp_path / "again", **env)
    again = tmp_path / "again"
    assert {name: hash_tree(again / name) for name in lasting} == lasting and (
        again / "params.yaml"
    ).read_text() == params
    assert again.stat().st_mode & 0o077 == 0
    prediction = pd.read_csv(hospital / "january.csv").dropna(subset="risk")["prediction_id"].iloc[0]
    assert answer(again, "audit", "prediction", prediction)["replay"]["matches"]
    command("dvc", "gc", "--workspace", "--force", cwd=again)
    assert answer(again, "audit", "verify")["intact"]


def test_a_good_backup_is_never_replaced_by_a_damaged_or_older_workspace(audited, hospital, tmp_path):
    older = shutil.copytree(audited, tmp_path / "older")
    promote(Workspace.open(audited), "icu@2", "Me", "Back again")
    answer(audited, "backup", tmp_path / "remote")
    kept = hash_tree(tmp_path / "remote")
    assert "does not continue" in answer(older, "backup", tmp_path / "remote", code=4)["error"]
    (audited / "registry/icu/1/report.html").write_text("edited")
    assert "report.html was changed" in answer(audited, "backup", tmp_path / "remote", code=4)["error"]
    assert hash_tree(tmp_path / "remote") == kept

    victim = max((tmp_path / "remote").rglob("*"), key=lambda path: path.stat().st_size)
    victim.unlink()
    victim.write_text("rot")
    assert "is damaged" in wardflow("restore", tmp_path / "remote", tmp_path / "again", code=4).stderr
    assert not (tmp_path / "again").exists()
