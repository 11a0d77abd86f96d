"""When to use joblib's workers, and how to keep their BLAS threads from competing."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Cap BLAS at one thread. Overlapping users share one cap, lifted by the last to leave."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def backend_is_chosen() -> bool:
    """Whether the caller picked a joblib backend. Then even a small job goes to it."""
    threads, processes = (get_active_backend(prefer=kind)[0] for kind in ("threads", "processes"))
    return type(threads) is type(processes) and not threads.nesting_level
