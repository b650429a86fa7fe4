"""Downloads of open PhysioNet datasets, from PhysioNet's public S3 bucket.

The bucket's listing gives each file's MD5. A dataset's SHA256SUMS.txt is stronger and is used where it
lists the file, but for the Challenges it leaves out the data.
"""

import hashlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote
from xml.etree import ElementTree

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from wardflow.core.errors import ConfigError, VerificationFailed, WardflowError, suggest
from wardflow.core.progress import tally

BUCKET = "https://physionet-open.s3.amazonaws.com"
THREADS = 8
TIMEOUT_S = 60


@dataclass(frozen=True)
class Dataset:
    prefix: str
    wanted: str
    """A pattern for the names, below the prefix, that wardflow reads."""
    credit: str


DATASETS = {
    "sepsis-2019": Dataset("challenge-2019/1.0.0/", r"training/.*\.psv", "Reyna et al.; CC BY 4.0"),
    "mortality-2012": Dataset(
        "challenge-2012/1.0.0/", r"set-[ab]/\d+\.txt|Outcomes-[ab]\.txt", "Silva et al.; ODC-By 1.0"
    ),
    "ptb-xl": Dataset("ptb-xl/1.0.3/", r"records100/.*\.(hea|dat)|[^/]*\.csv", "Wagner et al.; CC BY 4.0"),
    "mimic-iv-demo": Dataset("mimic-iv-demo/2.2/", r"(hosp|icu)/.*\.csv\.gz", "Johnson et al.; ODbL"),
    "cudb": Dataset("cudb/1.0.0/", r"[^/]*\.(hea|dat|atr)", "Nolle et al.; ODC-By 1.0"),
    "vfdb": Dataset("vfdb/1.0.0/", r"[^/]*\.(hea|dat|atr)", "Greenwald; ODC-By 1.0"),
    "mitdb": Dataset("mitdb/1.0.0/", r"[^/]*\.(hea|dat|atr)", "Moody and Mark; ODC-By 1.0"),
}


@dataclass(frozen=True)
class _File:
    name: str
    algorithm: str
    checksum: str

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.algorithm).hexdigest() == self.checksum


class Fetched(TypedDict):
    dataset: str
    folder: str
    files: int
    downloaded: int
    credit: str


def fetch(name: str, folder: Path, bucket: str = BUCKET) -> Fetched:
    """Download what is missing or damaged in `folder`. An interrupted file goes on where it stopped."""
    if name not in DATASETS:
        raise ConfigError(f"There is no dataset {name!r}. {suggest(name, DATASETS)}")
    dataset, bucket = DATASETS[name], bucket.rstrip("/")
    base = f"{bucket}/{dataset.prefix}"
    retry = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
    with requests.Session() as session, ThreadPoolExecutor(THREADS) as pool:
        session.mount(bucket, HTTPAdapter(pool_maxsize=THREADS, max_retries=retry))
        try:
            files = _files(session, bucket, dataset)
            downloaded = 0
            for done, new in enumerate(pool.map(lambda f: _download(session, base, f, folder), files), 1):
                downloaded += new
                tally("Fetched", done, len(files), "files")
        except (requests.RequestException, ElementTree.ParseError) as error:
            raise WardflowError(
                f"The download from {bucket} stopped ({type(error).__name__}). Run the command again to go on."
            ) from None
    return {
        "dataset": name,
        "folder": str(folder),
        "files": len(files),
        "downloaded": downloaded,
        "credit": dataset.credit,
    }


def _files(session: requests.Session, bucket: str, dataset: Dataset) -> list[_File]:
    tags = dict(_listing(session, bucket, dataset.prefix))
    sums = {}
    if "SHA256SUMS.txt" in tags:
        response = session.get(f"{bucket}/{dataset.prefix}SHA256SUMS.txt", timeout=TIMEOUT_S)
        response.raise_for_status()
        sums = {
            name: value for value, name in re.findall(r"(?m)^([0-9a-f]{64}) +\*?(.+?)\r?$", response.text)
        }
    names = [name for name in tags if re.fullmatch(rf"{dataset.wanted}|LICENSE\.txt", name)]
    if not names:
        raise WardflowError(f"{bucket} lists no files under {dataset.prefix}.")
    if any(".." in name.split("/") or name.startswith("/") for name in names):
        raise VerificationFailed("The listing names a file outside the dataset's folder.")
    return [
        _File(name, "sha256", sums[name]) if name in sums else _File(name, "md5", tags[name])
        for name in names
    ]


def _listing(session: requests.Session, bucket: str, prefix: str) -> Iterator[tuple[str, str]]:
    query = {"list-type": "2", "prefix": prefix}
    while True:
        response = session.get(f"{bucket}/", params=query, timeout=TIMEOUT_S)
        response.raise_for_status()
        page = ElementTree.fromstring(response.content)
        for item in page.iterfind("{*}Contents"):
            yield item.findtext("{*}Key", "").removeprefix(prefix), item.findtext("{*}ETag", "").strip('"')
        if not (token := page.findtext("{*}NextContinuationToken")):
            return
        query["continuation-token"] = token


def _download(session: requests.Session, base: str, file: _File, folder: Path) -> bool:
    target = folder / file.name
    if target.exists() and file.matches(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(f".{target.name}.part")
    # The second try starts afresh, in case the part that was kept is what is wrong.
    for _ in range(2):
        headers = {"Accept-Encoding": "identity"}
        if part.exists():
            headers["Range"] = f"bytes={part.stat().st_size}-"
        with session.get(
            base + quote(file.name), headers=headers, stream=True, timeout=TIMEOUT_S
        ) as response:
            if response.status_code != requests.codes.range_not_satisfiable:
                response.raise_for_status()
                with part.open("ab" if response.status_code == requests.codes.partial else "wb") as out:
                    out.writelines(response.iter_content(1 << 16))
        if file.matches(part):
            part.replace(target)
            return True
        part.unlink()
    raise VerificationFailed(f"{file.name} does not match its published checksum.")
