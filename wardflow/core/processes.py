"""How wardflow's own processes begin and end."""

import atexit
import gc
import os
import pwd
import threading
import time
from collections.abc import Callable

WATCHER = "wardflow watcher"
"""Names a thread that only waits, and so does no harm to a fork."""


def end_with_parent(is_wanted: Callable[[], bool] = lambda: True) -> None:
    """Exit when the parent does. An orphan would hold the port, or write the files, that the next run needs."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent and is_wanted():
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, name=WATCHER, daemon=True).start()


def collect_less_often() -> None:
    """Make garbage collection rarer. It takes a third of the time of importing torch or Great Expectations."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)


def account() -> str:
    """Who runs this process, by the operating system. Anybody can set LOGNAME."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that runs under a bare number
        return f"uid {os.getuid()}"
