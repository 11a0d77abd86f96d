"""How work reaches joblib's workers, and how their BLAS threads are kept from competing."""

import os
import pickle
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from sklearn_skd._warnings import warn

T = TypeVar("T")
Parcel = NDArray[np.uint8]

#: A backend that cannot stream its results gets this many tasks for each worker at a time.
_ROUND = 32

_controller = cache(ThreadpoolController)
_capping = threading.Lock()


class _Abandoned(Exception):
    """Nobody waits for the remaining results."""


def backend_is_chosen() -> bool:
    """Whether the caller picked a joblib backend. Then even a small job goes to it."""
    threads, processes = (_backend(kind)[0] for kind in ("threads", "processes"))
    return type(threads) is type(processes) and not threads.nesting_level


def on_workers(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], workers: int, prefer: str
) -> Iterator[T]:
    """Yield ``function(*task)`` in order. The data bound to the function travel only once.

    On Ctrl-C, or if the iterator is closed, no further task starts. Processes are stopped;
    a thread cannot be, and ends the task that it has, so keep those short.
    """
    backend, prefer = _backend(prefer)
    # sklearn.utils.parallel would also reset the warning filters, which races under threads.
    function = partial(_call, function, get_config())
    if getattr(backend, "supports_sharedmem", False):
        with _single_threaded_blas():
            yield from _stream((delayed(function)(*task) for task in tasks), workers, prefer)
        return
    parcel = _pack(partial(_call_and_listen, function, os.getpid(), list(warnings.filters)))
    if backend.supports_return_generator:
        calls = (delayed(_unpack_and_call)(parcel, *task) for task in tasks)
        outputs = _stream(calls, workers, prefer)
    else:
        outputs = _in_rounds(parcel, iter(tasks), workers)
    with closing(outputs):
        for result, heard in outputs:
            for message, category in heard:
                warn(message, category)
            yield result


def _backend(prefer: str) -> tuple[Any, str]:
    """Return the backend that joblib will use, and a preference that it accepts."""
    try:
        return get_active_backend(prefer=prefer)[0], prefer
    except ValueError:  # processes are at odds with the user's require="sharedmem"
        return get_active_backend(prefer="threads")[0], "threads"


def _stream(calls: Iterable[Any], workers: int, prefer: str) -> Generator[Any, None, None]:
    outputs = Parallel(n_jobs=workers, prefer=prefer, return_as="generator")(calls)
    try:
        for output in outputs:  # noqa: UP028 (it would pass close() on)
            yield output
    finally:
        # An exception makes joblib cancel what is left. close() would also warn the user.
        with suppress(_Abandoned):
            outputs.throw(_Abandoned)


def _in_rounds(
    parcel: Parcel, tasks: Iterator[tuple[Any, ...]], workers: int
) -> Generator[Any, None, None]:
    """Run tasks on the "multiprocessing" backend, which neither streams nor pickles lambdas."""
    with Parallel(n_jobs=workers) as parallel:
        while some := list(islice(tasks, _ROUND * workers)):
            outputs = parallel(delayed(_call_packed)(parcel, _pack(task)) for task in some)
            yield from map(_unpack, outputs)


def _call(function: Callable[..., T], config: dict[str, Any], *task: Any) -> T:
    with config_context(**config):
        return function(*task)


def _call_and_listen(
    function: Callable[..., T], parent: int, filters: list[Any], *task: Any
) -> tuple[T, list[tuple[str, type[Warning]]]]:
    """Return the result, and the warnings that the parent's filters let through."""
    if os.getpid() == parent:  # Dask's threads: the user hears their warnings anyway
        return function(*task), []
    with warnings.catch_warnings(record=True) as heard:
        warnings.filters[:] = filters  # type: ignore[index]
        result = function(*task)
    return result, [(str(warning.message), warning.category) for warning in heard]


def _pack(value: Any) -> Parcel:
    # Dask scatters, and loky maps into memory, only arguments that are bare arrays.
    wrapped = wrap_non_picklable_objects(value, keep_wrapper=False)
    return np.frombuffer(pickle.dumps(wrapped), np.uint8)


def _unpack(parcel: Parcel) -> Any:
    return pickle.loads(parcel.data)


def _unpack_and_call(parcel: Parcel, *task: Any) -> Any:
    return _unpack(parcel)(*task)


def _call_packed(parcel: Parcel, task: Parcel) -> Parcel:
    return _pack(_unpack_and_call(parcel, *_unpack(task)))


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
