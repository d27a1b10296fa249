"""The text of the CUDA kernels. Importing this needs no CuPy."""

from importlib.resources import files

OPTIONS = ("--std=c++17",)


def source(name: str, **constants: int) -> str:
    """Return NAME.cu after the shared header, so that CuPy's cache notices a change to either."""
    defines = [f"#define {key} {value}" for key, value in constants.items()]
    texts = [
        (files(__package__) / file).read_text("utf-8") for file in ("windows.cuh", f"{name}.cu")
    ]
    return "\n".join(defines + texts)
