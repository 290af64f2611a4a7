from ..drill.process import ROOT
from .chart import run


def test_actionlint_finds_nothing() -> None:
    workflows = list((ROOT / ".github/workflows").iterdir())
    assert workflows and run("actionlint", *workflows) == ""
