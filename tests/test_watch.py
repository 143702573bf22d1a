"""`gateway watch` changes one setting of the config, and nothing else."""

import pytest

from tests.support import refusal


def watch(path, *interfaces):
    """No daemon listens, so even a change that was made ends in a refusal."""
    return refusal("gateway", "watch", *interfaces, "--config", path, "--socket", path.with_name("none"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '# mine\n[capture]\n#interfaces = ["a"]\ninterfaces = [\n  "b",\n]  # the LAN\nring_mib = 8\n',
            '# mine\n[capture]\n#interfaces = ["a"]\ninterfaces = ["lo"]  # the LAN\nring_mib = 8\n',
        ),
        ("[capture]\n[eve]\n", '[capture]\ninterfaces = ["lo"]\n[eve]\n'),
        ('model = "b"', 'model = "b"\n[capture]\ninterfaces = ["lo"]\n'),
    ],
)
def test_the_rest_of_the_file_stays(tmp_path, before, after):
    (path := tmp_path / "gateway.toml").write_text(before)
    path.chmod(0o640)
    assert "no daemon is listening" in watch(path, "lo")
    assert (path.read_text(), path.stat().st_mode & 0o777, [*tmp_path.iterdir()]) == (after, 0o640, [path])


def test_a_wrong_name_or_an_unusual_file_changes_nothing(tmp_path):
    (path := tmp_path / "gateway.toml").write_text(text := 'capture = {interfaces = ["a"]}\n')
    assert "there is no br-lam. There are: " in watch(path, "br-lam")
    assert "yourself" in watch(path, "lo")
    assert path.read_text() == text


def test_a_config_that_reads_a_stream_is_not_made_one_that_the_daemon_would_refuse(tmp_path):
    (path := tmp_path / "gateway.toml").write_text(text := '[capture]\nread = "-"\n')
    assert "Remove that line" in watch(path, "lo")
    assert path.read_text() == text
