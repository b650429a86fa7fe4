"""Files to decisions for a 24-hour record: CPU time and peak memory, with the imports.

python benchmarks/rhythm_speed.py WORKSPACE RECORD.hea    # the record is repeated to fill the day
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

DAY_S = 24 * 3600


def write_day(header, folder):
    first, *signals = [line for line in header.read_text().splitlines() if not line.startswith("#")]
    name, channels, rate_hz, samples = first.split()[:4]
    data, frames = header.with_suffix(".dat").read_bytes(), round(DAY_S * float(rate_hz))
    with (folder / f"{name}.dat").open("wb") as file:
        for _ in range(-(-frames // int(samples))):
            file.write(data)
    (folder / header.name).write_text("\n".join([f"{name} {channels} {rate_hz} {frames}", *signals, ""]))
    return folder / header.name


def main(workspace, header):
    with TemporaryDirectory() as work:
        score = [
            "score",
            "rhythm@latest",
            write_day(header, Path(work)),
            "--out",
            Path(work, "scores.parquet"),
        ]
        subprocess.run([sys.executable, "-m", "wardflow", "-C", workspace, *score], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = usage.ru_utime + usage.ru_stime
    print(
        f"{cpu_s:.1f} CPU s, {DAY_S / cpu_s:,.0f} times real time, {usage.ru_maxrss / 1024:,.0f} MiB at most"
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
