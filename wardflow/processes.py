"""Child processes that must not outlive a killed parent."""

import os
import threading
import time


def end_with_parent() -> None:
    """An orphan would go on holding the port, or writing the files, that the next run needs."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
