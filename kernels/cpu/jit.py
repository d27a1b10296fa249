"""The decorator that turns a function into a CPU kernel."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_CPU_FOLDER = Path(__file__).parent


def kernel(*fastmath: str, inner: bool = False) -> Callable[[Function], Function]:
    """Compile on first call, free of the GIL, into a disk cache.

    `fastmath` names the LLVM flags the function needs, such as "reassoc" for a sum. An `inner`
    kernel is called by other kernels only, which spares compiling and caching a Python entry.
    A kernel may call kernels of its own folder and of the folders above it. It cannot allocate,
    copy one slice to another or return an array, and so pays for no reference counts.
    """

    def decorate(function: Function) -> Function:
        compiled = njit(
            function,
            nogil=True,
            _nrt=False,
            error_model="numpy",
            fastmath=set(fastmath),
            no_cfunc_wrapper=True,
            no_cpython_wrapper=inner,
        )
        # numba would compile a callee again for each constant that it is passed.
        resolve = compiled.get_call_template
        compiled.get_call_template = lambda args, kws: resolve(
            tuple(map(types.unliteral, args)), kws
        )
        if not inner:
            # With no writable cache folder numba raises; kernels then compile in each process.
            with contextlib.suppress(RuntimeError):
                compiled._cache = _FolderCache(function)
        return cast(Function, compiled)

    return decorate


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, which alone would miss a change to a callee in another file."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which takes longer than most searches.
        # Kernels use none of its runtime, so loading needs none of that.
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        folder = Path(self._py_func.__code__.co_filename).parent
        return (*super()._index_key(signature, codegen), _digest(folder))


@functools.cache
def _digest(folder: Path) -> str:
    above = _digest(folder.parent) if _CPU_FOLDER in folder.parents else ""
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(above.encode() + sources).hexdigest()
