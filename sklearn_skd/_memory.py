"""A check of the memory that a request needs."""

from sklearn import get_config

_MEMORY_FLOOR_MIB = 256


def check_memory(n_bytes: float, request: str, cure: str) -> None:
    """Refuse a request whose resident arrays exceed four times ``working_memory``."""
    limit = max(4 * get_config()["working_memory"], _MEMORY_FLOOR_MIB)
    if n_bytes > limit * 2**20:
        raise ValueError(
            f"{request} would need about {n_bytes / 2**30:.3g} GiB of memory, over the limit of "
            f"{limit / 1024:.3g} GiB. {cure}, or raise working_memory with sklearn.set_config: "
            "the limit is four times that setting."
        )
