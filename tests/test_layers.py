"""Imports run one way, and the oracles import nothing of the product."""

import re

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("kernels", r"shapewatch\b(?!\.kernels)"),
        ("stream", r"shapewatch\.connectors"),
        ("connectors/[!c]*", r"shapewatch\.connectors\.cli"),
        ("tests/oracles", "shapewatch"),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    files = list(ROOT.glob(f"{folder}/**/*.py"))
    wrong = re.compile(rf"^\s*(?:from|import) {forbidden}", re.MULTILINE)
    assert files
    assert [file for file in files if wrong.search(file.read_text("utf-8"))] == []
