import pytest

from qgt_core import get_backend


@pytest.fixture(autouse=True)
def aws(tmp_path, monkeypatch):
    """Every test here has a fake AWS, dummy credentials and no way to open a connection."""
    from backends.braket.fake_aws import FakeAws

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # The default ledger.
    return FakeAws(tmp_path / "aws", monkeypatch)


@pytest.fixture
def device(tmp_path):
    """Makes paid backends that share one ledger."""
    from backends.braket.fake_aws import AQUILA

    def configured(arn=AQUILA, name=None, **options):
        name = name or ("braket-ahs" if arn == AQUILA else "braket")
        return get_backend(name, device=arn, ledger=tmp_path / "ledger", **options)

    return configured
