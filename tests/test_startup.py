"""What a command imports decides how soon it starts."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import gateway
from gateway.config import Config
from gateway.core.section import validated
from gateway.detectors.bundle import load_bundle, shipped_path
from gateway.outputs.notify.settings import WebhookSettings

DEMO = Path(gateway.__file__).with_name("demo.pcap.gz")
SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from gateway.cli import main
main()
"""


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_a_replay_imports_pydantic_only_for_a_file_of_the_users(tmp_path):
    slow = {"pydantic", "pydantic_core", "tomllib", "rich", "logging", "tempfile", "shutil"}
    assert not slow & imported_by("replay", DEMO, "--json")
    (config := tmp_path / "gateway.toml").write_text("table_scale = 2")
    assert "pydantic" in imported_by("replay", DEMO, "--json", "--config", config)


def test_scoring_a_url_imports_no_config():
    assert not {"pydantic", "gateway.config"} & imported_by("url", "http://example.com/")


def test_what_is_built_unchecked_equals_what_pydantic_builds():
    assert repr(load_bundle().manifest) == repr(load_bundle(shipped_path()).manifest)  # `==` would take 6 for 6.0
    assert Config() == validated(Config, {})


def test_a_section_is_a_frozen_value():
    hook = WebhookSettings(url="https://example.com/secret")
    assert hook == replace(hook) != replace(hook, least_severity="high")
    assert hash(hook) == hash(replace(hook))
    assert "secret" not in repr(hook)
    with pytest.raises(AttributeError, match="frozen"):
        hook.url = None
    with pytest.raises(TypeError, match="has no uri"):
        WebhookSettings(uri="https://example.com")
