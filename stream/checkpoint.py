"""Checkpoints: versioned, atomic, checksummed, and free of pickle.

A checkpoint is a zip file of two members. `state.json` holds the format's version and a tree of
JSON values, in which `{"$array": [dtype, shape, offset]}` points into `arrays.bin`.
"""

import io
import json
import math
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from shapewatch.collective import is_stand_in, stand_in
from shapewatch.kernels.cluster import team_of
from shapewatch.operators.base import Operator

FORMAT_VERSION = 1


def save(operator: Operator[Any], path: str | os.PathLike[str]) -> None:
    """Write an operator to `path`. A crash or a full disk leaves the old file whole.

    With `comm`, rank 0 writes the file, and on other ranks this does nothing.
    """
    if not isinstance(operator, Operator):
        raise TypeError(f"operator must be a shapewatch operator, not {type(operator).__name__}")
    if is_stand_in(operator):
        return
    with operator._lock:
        write_state({"operator": operator.state()}, path)


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Any:
    """Return the operator saved at `path`, which goes on as if it had never stopped.

    With `comm`, rank 0 reads the file. It may have been saved on any number of ranks.
    """
    if comm is None:
        return _load(path, device=device, threads=threads, comm=None)
    team = team_of(comm)
    loaded = team.together(
        lambda: _load(path, device=device, threads=threads, comm=comm), lambda ours: ours.kind
    )
    return stand_in(Operator.kinds[loaded], team) if team.rank else loaded


def _load(path: str | os.PathLike[str], **engine: Any) -> Operator[Any]:
    state = read_state(path)
    if "operator" not in state:
        raise ValueError(f"{path} is a pipeline's checkpoint, not a single operator's")
    try:
        return Operator.from_state(state["operator"], **engine)
    except (KeyError, AttributeError) as error:
        raise _damaged(path, error) from error


def write_state(state: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Replace `path` with a tree of JSON values and NumPy arrays, in one step."""
    arrays: list[np.ndarray] = []
    size = 0

    def refer_to(value: np.ndarray | np.generic) -> dict[str, Any]:
        nonlocal size
        arrays.append(np.ascontiguousarray(value))
        size += value.nbytes
        return {"$array": [value.dtype.str, value.shape, size - value.nbytes]}

    text = json.dumps({"shapewatch": FORMAT_VERSION, "state": state}, default=refer_to)
    path = Path(path)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".draft")
    try:
        with os.fdopen(descriptor, "wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("state.json", text)
                member: Any = archive.open("arrays.bin", "w", force_zip64=True)
                # Each write hands the GIL over, and a pipeline has thousands of small arrays.
                with io.BufferedWriter(member, 1 << 22) as gathered:
                    gathered.writelines(array.reshape(-1).view(np.uint8).data for array in arrays)
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    _sync_folder(path.parent)


def read_state(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the tree that `write_state` wrote."""

    def resolve(node: dict[str, Any]) -> Any:
        if not isinstance(reference := node.get("$array"), list):
            return node
        dtype, shape, offset = reference  # frombuffer refuses dtypes that hold objects
        return np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()[()]

    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                text = archive.read("state.json")
                version = json.loads(text)["shapewatch"]
                if version <= FORMAT_VERSION:
                    blob = archive.read("arrays.bin")
                    return dict(json.loads(text, object_hook=resolve)["state"])
        except Exception as error:  # zipfile alone has six ways to report a damaged file
            raise _damaged(path, error) from error
    raise ValueError(
        f"{path} has checkpoint format {version}, and this shapewatch reads up to "
        f"{FORMAT_VERSION}; upgrade shapewatch"
    )


def _damaged(path: str | os.PathLike[str], error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged, or is not a shapewatch checkpoint ({error})")


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
