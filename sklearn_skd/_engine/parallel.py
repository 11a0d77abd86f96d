"""How work reaches joblib's workers, and how their BLAS threads are kept from competing."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_controller = cache(ThreadpoolController)
_capping = threading.Lock()


def backend_is_chosen() -> bool:
    """Whether the caller picked a joblib backend. Then even a small job goes to it."""
    threads, processes = (get_active_backend(prefer=kind)[0] for kind in ("threads", "processes"))
    return type(threads) is type(processes) and not threads.nesting_level


def on_workers(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], workers: int, prefer: str
) -> Iterator[T]:
    """Yield ``function(*task)`` in order. The data bound to the function travel only once."""
    parallel = Parallel(n_jobs=workers, prefer=prefer, return_as="generator")
    # sklearn.utils.parallel would also reset the warning filters, which races under threads.
    config = get_config()
    if getattr(get_active_backend(prefer=prefer)[0], "supports_sharedmem", False):
        with _single_threaded_blas():
            yield from parallel(delayed(_call)(function, config, *task) for task in tasks)
    else:
        # Dask scatters, and loky maps into memory, only arguments that are bare arrays.
        wrapped = wrap_non_picklable_objects(function, keep_wrapper=False)
        parcel = np.frombuffer(pickle.dumps(wrapped), np.uint8)
        yield from parallel(delayed(_unpack_and_call)(parcel, config, *task) for task in tasks)


def _call(function: Callable[..., T], config: dict[str, Any], *task: Any) -> T:
    with config_context(**config):
        return function(*task)


def _unpack_and_call(parcel: NDArray[np.uint8], config: dict[str, Any], *task: Any) -> Any:
    return _call(pickle.loads(parcel.data), config, *task)


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """Cap BLAS at one thread, unless another fit has: caps lifted out of order would stick."""
    if not _capping.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _capping.release()
