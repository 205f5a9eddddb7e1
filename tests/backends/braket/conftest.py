import pytest


@pytest.fixture(autouse=True)
def aws(tmp_path, monkeypatch):
    """Every test here has a fake AWS, dummy credentials and no way to open a connection."""
    from backends.braket.fake_aws import FakeAws

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # The default ledger.
    return FakeAws(tmp_path / "aws", monkeypatch)
