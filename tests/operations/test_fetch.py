import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support import wardflow

PREFIX = "ptb-xl/1.0.3/"
FILES = {
    "ptbxl_database.csv": b"ecg_id\n1\n",
    "records100/00000/00001_lr.dat": bytes(range(256)) * 2000,
    "records100/00000/00001_lr.hea": b"00001_lr 12 100 1000\n",
}
BIG = "records100/00000/00001_lr.dat"


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as a download uses: a paged listing, and ranges."""

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        if url.path == "/":
            return self.reply(200, self.listing(int(parse_qs(url.query).get("continuation-token", [0])[0])))
        name = unquote(url.path).removeprefix(f"/{PREFIX}")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append((name, start))
        body = server.served.get(name, server.files[name])[start:]
        return self.reply(206 if start else 200, body, server.cut.pop(name, None))

    def listing(self, start):
        names = sorted(self.server.files)
        items = "".join(
            f'<Contents><Key>{PREFIX}{name}</Key><ETag>"{hashlib.md5(self.server.files[name]).hexdigest()}"</ETag>'
            "</Contents>"
            for name in names[start : start + 2]
        )
        more = f"<NextContinuationToken>{start + 2}</NextContinuationToken>" * (start + 2 < len(names))
        return f'<ListBucketResult xmlns="urn:s3">{items}{more}</ListBucketResult>'.encode()

    def reply(self, status, body, cut=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        sums = f"{hashlib.sha256(FILES[BIG]).hexdigest()} {BIG}\n".encode()
        server.files = {**FILES, "SHA256SUMS.txt": sums, "records500/00000/00001_hr.dat": b"not needed"}
        server.asked, server.cut, server.served = [], {}, {}
        mirror = f"http://127.0.0.1:{server.server_port}"
        server.fetch = lambda code=0: json.loads(
            wardflow("fetch", "ptb-xl", tmp_path / "out", "--mirror", mirror, "--json", code=code).stdout
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_downloads_once_and_mends_a_damaged_file(bucket, tmp_path):
    assert bucket.fetch()["downloaded"] == 3
    (tmp_path / "out" / "ptbxl_database.csv").write_text("edited")
    assert bucket.fetch()["downloaded"] == 1
    assert contents(tmp_path / "out") == FILES


def test_an_interrupted_file_goes_on_where_it_stopped(bucket, tmp_path):
    bucket.cut[BIG] = 300_000
    assert "again to go on" in bucket.fetch(code=1)["error"]
    assert not (tmp_path / "out" / BIG).exists()
    bucket.fetch()
    assert contents(tmp_path / "out") == FILES
    assert max(start for name, start in bucket.asked if name == BIG) > 200_000


@pytest.mark.parametrize("name", [BIG, "ptbxl_database.csv"])
def test_wrong_bytes_are_never_kept(bucket, tmp_path, name):
    bucket.served[name] = b"something else"
    assert "checksum" in bucket.fetch(code=4)["error"]
    assert name not in contents(tmp_path / "out")


def test_a_listed_name_cannot_leave_the_folder(bucket, tmp_path):
    bucket.files["records100/../../outside.hea"] = b"x"
    bucket.fetch(code=4)
    assert contents(tmp_path) == {}
