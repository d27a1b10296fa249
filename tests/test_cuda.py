"""The CUDA backend's own concerns. Its exactness is tested wherever the `device` fixture is."""

import gc
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from shapewatch.kernels import auto
from shapewatch.kernels.cuda.sources import OPTIONS, source
from support import machine, run_program

SEARCHES = {
    "discords": lambda series, **engine: sw.discords(series, range(60, 66), top=3, **engine),
    "raw discords": lambda series, **engine: sw.discords(series, 200, normalize=False, **engine),
    "best match": lambda series, **engine: sw.match(series, machine(150, 1), **engine),
    "matches": lambda series, **engine: sw.match(series, machine(40, 1), top=50, band=1, **engine),
    "snippets": lambda series, **engine: sw.snippets(series[:30_000], 150, **engine),
}
every_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=list(SEARCHES))


def gappy_series(count):
    series = machine(count) + np.random.default_rng(1).standard_normal(count).cumsum() / 10
    series[count // 3 :][:500], series[count // 2 :][:700] = np.nan, 2
    return series


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-9, atol=1e-4)
    assert (found.missing, found.flat) == (expected.missing, expected.flat)


@pytest.mark.parametrize(
    ("name", "constants", "architecture"),
    [
        ("neighbors", {}, 90),
        ("dtw", {}, 90),
        ("dtw", {}, 75),
        ("profiles", {"ROWS": 4}, 90),
        ("profiles", {"ROWS": 40}, 75),
    ],
)
def test_kernels_compile(name, constants, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(
        source(name, **constants).encode(), b"kernels.cu", 0, [], []
    )
    options = [option.encode() for option in (*OPTIONS, f"-arch=sm_{architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])  # NVRTC writes into it
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.strip(b"\0 \n").decode()) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")


def test_without_a_gpu_cuda_is_one_clear_line(tmp_path):
    np.save(tmp_path / "series.npy", machine(100))
    arguments = "discords", tmp_path / "series.npy", "--lengths", 8, "--device", "cuda"
    done = run_program(*arguments, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "install shapewatch with its cuda12" in done.stderr or "nvidia-smi" in done.stderr


def test_the_cpu_and_small_jobs_never_touch_cuda():
    job = (
        "import sys, numpy as np, shapewatch as sw\n"
        "series = np.random.default_rng(0).standard_normal(500)\n"
        "for device in 'cpu', 'auto':\n"
        "    sw.discords(series, 9, device=device), sw.snippets(series, 20, device=device)\n"
        "    sw.match(series, series[:20], device=device)\n"
        "print({'cupy', 'shapewatch.kernels.cuda.backend'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", job], text=True) == "set()\n"


@every_search
def test_auto_gives_the_same_answer_past_its_thresholds(search, monkeypatch):
    """This takes the GPU where there is one, and otherwise falls back."""
    expected = search(gappy_series(3000), device="cpu")
    for threshold in ("DISCORD_POINTS", "DTW_CELLS", "PROFILE_CELLS"):
        monkeypatch.setattr(auto, threshold, 1)
    assert_same(search(gappy_series(3000)), expected)


@every_search
def test_large_searches_equal_the_cpus(search, gpu):
    series = gappy_series(600_000)
    assert_same(search(series, device=gpu), search(series, device="cpu"))


@pytest.mark.parametrize("length", [4, 31, 32, 131, 1500])
@pytest.mark.parametrize("options", [{}, {"top": 40}, {"normalize": False, "band": 0.5}])
def test_a_match_may_start_while_its_points_are_sent(length, options, gpu, monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cuda.gpu._STAGED_POINTS", 1111)
    monkeypatch.setattr("shapewatch.kernels.cuda.dtw._CELLS_A_LAUNCH", 1)
    monkeypatch.setattr("shapewatch.kernels.cuda.dtw._WARPS_A_PROCESSOR", 1)
    series, query = gappy_series(30_000) * length, machine(length, 1)
    found, expected = (sw.match(series, query, device=side, **options) for side in (gpu, "cpu"))
    assert_same(found, expected)


@every_search
def test_work_larger_than_the_gpus_memory(search, gpu, monkeypatch):
    import cupy

    series, pool = gappy_series(40_000), cupy.get_default_memory_pool()
    expected = search(series, device=gpu)
    monkeypatch.setattr("shapewatch.kernels.cuda.probe._LEAST_FREE", 0)
    monkeypatch.setattr("shapewatch.kernels.cuda.gpu._NEVER_SPILLED", 1 << 16)
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(pool.used_bytes() + 1_500_000)
    try:
        assert_same(search(series, device=gpu), expected)
    finally:
        pool.set_limit(0)


def test_an_interrupted_upload_is_done_again(gpu, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    operator = sw.DiscordOperator(30, device=gpu)
    operator.push(machine(2000, seed=9))
    with monkeypatch.context() as patch:
        patch.setattr("shapewatch.kernels.cuda.gpu.upload", interrupt)
        with pytest.raises(KeyboardInterrupt):
            operator.result()
    assert_same(operator.result(), sw.discords(machine(2000, seed=9), 30, device="cpu"))


def test_a_full_gpu_is_refused_or_passed_over(gpu, monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cuda.gpu.free_bytes", lambda: 2**20)
    monkeypatch.setattr(auto, "DISCORD_POINTS", 1)
    with pytest.raises(ValueError, match="only 1 MiB free"):
        sw.discords(machine(100), 8, device=gpu)
    assert_same(sw.discords(machine(100), 8), sw.discords(machine(100), 8, device="cpu"))
