"""The decorator that turns a function into a CPU kernel."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler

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
            pipeline_class=_LeanCompiler,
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


class _LeanCompiler(Compiler):  # type: ignore[misc]
    """Leaves out LLVM's pass over single functions, since two passes over the whole follow it."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        library = self.state.library = codegen.create_library(function.__qualname__)
        library.enable_object_caching()
        library._optimize_functions = lambda module: setattr(
            module, "data_layout", str(codegen.target_data)
        )
        return super().compile_extra(function)


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, named after all the sources that a kernel may depend on.

    numba alone would miss a change to a callee in another file, and would fail on an entry whose
    argument types have since been renamed.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        digest = _digest(Path(function.__code__.co_filename).parent)
        name = f"{self._impl.filename_base}-{digest}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, source_stamp=digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which takes longer than most searches.
        # Kernels use none of its runtime, so loading needs none of that.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next start, not this search
            super().save_overload(signature, compiled)


@functools.cache
def _digest(folder: Path) -> str:
    """Hash a folder's sources with those above it, and at the top with the protocols' types."""
    digest = hashlib.sha256()
    if folder == _CPU_FOLDER or _CPU_FOLDER in folder.parents:
        above = _CPU_FOLDER.with_name("protocol") if folder == _CPU_FOLDER else folder.parent
        digest.update(_digest(above).encode())
    for path in sorted(folder.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
