import io
import logging

from wardflow.core import progress


def test_a_log_gets_the_last_count_and_one_every_few_seconds(monkeypatch, caplog):
    clock, log = [0.0], io.StringIO()
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(progress.LOGGER, "handlers", [progress.Console(log)])
    caplog.set_level(logging.INFO, progress.LOGGER.name)
    for done in range(1, 13):
        clock[0] += 1
        progress.tally("Read", done, 12, "stays")
    assert log.getvalue().splitlines() == [f"Read {done} of 12 stays" for done in (5, 10, 12)]
