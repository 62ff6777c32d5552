"""What the manual shows keeps working, and the manual shows every export."""

import importlib

import pytest

from tests.project.surface import PACKAGES, RECORD, surface, words_of_the_manual


def test_the_surface_is_as_recorded(tmp_path):
    promised, offered = set(RECORD.read_text("utf-8").splitlines()), set(surface(tmp_path))
    assert sorted(promised - offered) == [], "If meant, it needs a step in CHANGELOG.md."
    assert sorted(offered - promised) == [], "If meant, run `python -m tests.project.surface`."


@pytest.mark.parametrize("package", PACKAGES)
def test_every_export_is_in_the_manual(package):
    assert set(importlib.import_module(package).__all__) - words_of_the_manual() == set()
