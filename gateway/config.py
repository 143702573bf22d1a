"""The config file. docs/configuration.md describes every key."""

from dataclasses import field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from gateway.capture.settings import CaptureSettings
from gateway.core.errors import UserError
from gateway.core.section import Before, Limits, Section, validated
from gateway.detectors.registry import DETECTORS, KindName
from gateway.incidents.suppression import Mac, Network, Suppression
from gateway.inventory.names import folded, is_address
from gateway.inventory.settings import InventorySettings
from gateway.outputs.notify.settings import NotifySettings
from gateway.outputs.settings import EveSettings, MetricsSettings
from gateway.respond.evidence.settings import EvidenceSettings
from gateway.respond.quarantine.settings import QuarantineSettings

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_BYTES = 1 << 20


class KnownSuppression(Suppression):
    kind: KindName | None = None


if TYPE_CHECKING:

    class DetectorSections(Section): ...

else:
    DetectorSections = type(
        "DetectorSections",
        (Section,),
        {"__annotations__": {detector.name: detector.Settings for detector in DETECTORS}}
        | {detector.name: field(default_factory=detector.Settings) for detector in DETECTORS},
    )


class Config(DetectorSections, NotifySettings):
    model: Path | None = None  # a bundle; the shipped one by default
    # By default the interfaces' networks, or the private ranges
    local_networks: Annotated[tuple[Network, ...], Limits(max_length=256)] = ()
    sensitivity: Annotated[Literal["low", "normal", "high"], Before(lambda text: str(text).lower())] = "normal"
    table_scale: Annotated[int, Limits(ge=1, le=64)] = 1
    devices: dict[Mac, str] = field(default_factory=dict)  # names
    suppress: Annotated[tuple[KnownSuppression, ...], Limits(max_length=256)] = ()
    capture: CaptureSettings = field(default_factory=CaptureSettings)
    inventory: InventorySettings = field(default_factory=InventorySettings)
    metrics: MetricsSettings = field(default_factory=MetricsSettings)
    eve: EveSettings = field(default_factory=EveSettings)
    quarantine: QuarantineSettings = field(default_factory=QuarantineSettings)
    evidence: EvidenceSettings = field(default_factory=EvidenceSettings)

    def __post_init__(self) -> None:
        """A misspelt name would match nothing, and say nothing."""
        known = set(map(folded, self.devices.values())) - {""}
        used = [("suppress", name) for entry in self.suppress for name in (entry.device, entry.victim)]
        used += [("quarantine.allow", name) for name in self.quarantine.allow]
        used += [("inventory.unrecorded", name) for name in self.inventory.exempt]
        for key, name in used:
            if name is not None and name not in known and not is_address(name):
                raise ValueError(f"{key}: {name!r} is no MAC, address or name under [devices]. Give its MAC")


def load_config(path: Path | None) -> Config:
    """The file's config, or the defaults."""
    return Config() if path is None else _read_config(path)


def _read_config(path: Path) -> Config:
    import tomllib

    from pydantic import ValidationError

    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"config {path} is over the limit of {MAX_BYTES >> 20} MiB.")
        config = validated(Config, tomllib.loads(content.decode("utf-8-sig")))
    except PermissionError as error:
        raise UserError(f"cannot read config {path}: permission denied. Use sudo.") from error
    except OSError as error:
        raise UserError(f"cannot read config {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise UserError(f"config {path}: {_first_problem(error)}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"config {path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cure = " Move these keys under the first heading of that name." if "twice" in str(error) else ""
        raise UserError(f"config {path} is not valid TOML: {error}.{cure}") from error
    return replace(config, model=path.parent / config.model) if config.model else config


def _first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "unexpected_keyword_argument":
        if len(problem["loc"]) > 1 and (name := problem["loc"][-1]) in {top.name for top in fields(Config)}:
            return f"unknown key {key!r}. Move `{name}` to the top of the file, above the first [section]"
        return f"unknown key {key!r}. Check its spelling and the section that it is under"
    if problem["type"] == "tuple_type":
        return f"{key}: should be a list, in [brackets], or entries under [[{key}]]"
    if problem["type"] == "dataclass_type":
        return f"{key}: should be a section of keys, not a single value or a list"
    return (key and f"{key}: ") + problem["msg"].removeprefix("Value error, ")
