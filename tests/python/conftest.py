import pytest

from harness import UROCE


@pytest.fixture(autouse=True)
def program_under_test(monkeypatch):
    monkeypatch.setenv("UROCE", str(UROCE))
