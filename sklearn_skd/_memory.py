"""Checks of the memory that a request needs, made before it is taken."""

import math
import os
import sys
from pathlib import Path

from sklearn import get_config

_FLOOR_MIB = 256
# A request under this size is not worth asking the system about.
_SMALL = 2**24


def check_memory(n_bytes: float, request: str, cure: str) -> None:
    """Refuse a request whose resident arrays exceed four times ``working_memory``, or the room."""
    limit = max(4 * get_config()["working_memory"], _FLOOR_MIB)
    if n_bytes > limit * 2**20:
        raise ValueError(
            f"{request} would need about {n_bytes / 2**30:.3g} GiB of memory, over the limit of "
            f"{limit / 1024:.3g} GiB. {cure}, or raise working_memory with sklearn.set_config: "
            "the limit is four times that setting."
        )
    check_room(n_bytes, request, cure)


def check_room(n_bytes: float, request: str, cure: str) -> None:
    """Refuse a request that the process has no room for, such as copies of the data."""
    if n_bytes > _SMALL and n_bytes > (room := _room()):
        raise ValueError(
            f"{request} would need about {n_bytes / 2**30:.3g} GiB of memory, but this process has "
            f"room for only {max(room, 0) / 2**30:.3g} GiB more. {cure}, or allow it more memory."
        )


def _room() -> float:
    """Return the bytes left under the machine's memory and ``ulimit -v``. Only Linux tells."""
    if sys.platform != "linux":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident = (page * int(n) for n in Path("/proc/self/statm").read_text().split()[:2])
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    under_cap = math.inf if cap == resource.RLIM_INFINITY else cap - mapped
    return min(under_cap, page * os.sysconf("SC_PHYS_PAGES") - resident)
