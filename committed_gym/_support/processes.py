"""Worker processes that end with their parent."""

import os
import signal
import threading
import time


def follow_parent(parent: int) -> None:
    """In a worker: leave Ctrl-C to the parent, and end at once if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
