"""A bundle: a folder of TFLite files and the `manifest.json` that describes them."""

import hashlib
import json
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from gateway.core.errors import UserError
from gateway.core.section import Limits, Section, validated
from gateway.track.schema import FEATURES

FORMAT = 1
MANIFEST = "manifest.json"
FLOW_MODEL = "flow.tflite"
URL_MODEL = "url.tflite"
BENIGN = "benign"
MAX_FILE_BYTES = 64 << 20

FileName = Annotated[str, Limits(pattern=r"^\w[\w.-]*$")]
ClassName = Annotated[str, Limits(pattern=r"^\w[\w .+/-]*$")]  # safe in a label or a spreadsheet
Threshold = Annotated[float, Limits(gt=0, le=1)]


class _Part(Section):
    __pydantic_config__ = {"extra": "ignore"}  # a later trainer may say more


class FlowCard(_Part):
    """The flow model. Its input is `[batch, features]`, unscaled; `gateway.detectors.flood.model` names its output."""

    features: Annotated[list[str], Limits(min_length=1)]
    classes: Annotated[list[ClassName], Limits(min_length=1)]  # the first is "benign"
    codebooks: list[int]  # the candidates for K
    threshold: Threshold = 0.5  # the least score of an attack verdict
    evidence: Annotated[float, Limits(ge=1)] = 4  # how many recent attack verdicts open an incident
    # Per feature, the value that 99% of benign training rows stay under
    benign_limits: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)


class UrlCard(_Part):
    """The URL model. Its inputs are those of `redirect.url.UrlFeatures`, and its output is a score a URL."""

    features: list[str]  # the lexical ones
    threshold: Threshold  # the least score of a malicious URL
    redirect_threshold: Threshold  # the least score of a redirect target that alerts
    training: dict[str, Any] = field(default_factory=dict)


class Manifest(_Part):
    format: int = FORMAT
    files: dict[FileName, str]  # name: SHA-256
    flow: FlowCard
    url: UrlCard | None = None


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    files: dict[str, bytes]

    @property
    def identity(self) -> str:
        """A short name for exactly this flow model."""
        return self.manifest.files[FLOW_MODEL][:12]


def shipped_path() -> Path:
    return Path(import_module("gateway.models").__path__[0])  # `importlib.resources` is slow to import


def load_bundle(path: Path | None = None, loaded: Bundle | None = None) -> Bundle:
    """Read and check the bundle in a folder, or the shipped one. Gives `loaded` back if it is still the same."""
    path, shipped = path or shipped_path(), path is None
    manifest = _read_manifest(path, shipped)
    if unknown := [name for name in manifest.flow.features if name not in FEATURES]:
        raise UserError(f"bundle {path}: unknown feature {unknown[0]!r}. Upgrade the gateway, or retrain the bundle.")
    if manifest.flow.classes[0] != BENIGN:
        raise UserError(f"bundle {path}: the first class must be {BENIGN!r}. Retrain the bundle.")
    for name in [FLOW_MODEL, URL_MODEL] if manifest.url else [FLOW_MODEL]:
        if name not in manifest.files:
            raise UserError(f"bundle {path}: {MANIFEST} has no checksum for {name}. Retrain the bundle.")
    unchanged = loaded and (loaded.path, loaded.manifest) == (path, manifest)
    if loaded and unchanged and all(_read_file(path, name) == content for name, content in loaded.files.items()):
        return loaded
    files = {name: _read_file(path, name) for name in manifest.files}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest.files[name]:
            raise UserError(f"bundle {path}: {name} has the wrong checksum. Copy the whole bundle again.")
    return Bundle(path, manifest, files)


def _read_file(path: Path, name: str) -> bytes:
    try:
        if (path / name).stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"bundle {path}: {name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return (path / name).read_bytes()
    except OSError as error:
        raise UserError(
            f"bundle {path}: cannot read {name}: {error.strerror}. Name a folder that `trainer train` wrote."
        ) from error


def _read_manifest(path: Path, shipped: bool) -> Manifest:
    try:
        fields = json.loads(_read_file(path, MANIFEST))
        if fields["format"] > FORMAT:
            raise UserError(
                f"bundle {path}: format {fields['format']} is newer than this gateway's {FORMAT}. Upgrade the gateway."
            )
        return _trusted(fields) if shipped else _checked(path, fields)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"bundle {path}: {MANIFEST} is damaged. Copy the whole bundle again.") from error


def _trusted(fields: dict[str, Any]) -> Manifest:
    """The shipped manifest is checked by the tests, which spares each start the import of pydantic."""
    url = UrlCard(**fields["url"]) if fields["url"] else None
    return Manifest(format=fields["format"], files=fields["files"], flow=FlowCard(**fields["flow"]), url=url)


def _checked(path: Path, fields: dict[str, Any]) -> Manifest:
    from pydantic import ValidationError

    try:
        return validated(Manifest, fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"bundle {path}: {MANIFEST}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
