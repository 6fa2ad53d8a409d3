import pytest


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "sweep.toml").write_bytes(text.encode())
        return path

    return write
