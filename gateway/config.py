"""The config file. docs/configuration.md describes every key."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, create_model, model_validator

from gateway.capture.settings import CaptureSettings
from gateway.core.errors import UserError
from gateway.core.section import Section
from gateway.detectors.registry import DETECTORS, KindName
from gateway.incidents.suppression import Mac, Network, Suppression
from gateway.inventory.names import folded, is_address
from gateway.inventory.settings import InventorySettings
from gateway.outputs.notify.settings import NotifySettings
from gateway.outputs.settings import EveSettings, MetricsSettings
from gateway.respond.evidence.settings import EvidenceSettings
from gateway.respond.quarantine.settings import QuarantineSettings

MAX_BYTES = 1 << 20


class KnownSuppression(Suppression):
    kind: KindName | None = None


if TYPE_CHECKING:

    class DetectorSections(Section): ...

else:
    DetectorSections = create_model(
        "DetectorSections",
        __base__=Section,
        **{detector.name: (detector.Settings, Field(default_factory=detector.Settings)) for detector in DETECTORS},
    )


class Config(DetectorSections, NotifySettings):
    model: Path | None = None  # a bundle; the shipped one by default
    local_networks: tuple[Network, ...] = Field((), max_length=256)  # by default the interfaces', or the private ranges
    sensitivity: Annotated[Literal["low", "normal", "high"], BeforeValidator(lambda text: str(text).lower())] = "normal"
    table_scale: int = Field(1, ge=1, le=64)
    devices: dict[Mac, str] = Field(default_factory=dict)  # names
    suppress: tuple[KnownSuppression, ...] = Field((), max_length=256)
    capture: CaptureSettings = Field(default_factory=CaptureSettings)
    inventory: InventorySettings = Field(default_factory=InventorySettings)
    metrics: MetricsSettings = Field(default_factory=MetricsSettings)
    eve: EveSettings = Field(default_factory=EveSettings)
    quarantine: QuarantineSettings = Field(default_factory=QuarantineSettings)
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        """A misspelt name would match nothing, and say nothing."""
        known = set(map(folded, self.devices.values())) - {""}
        used = [("suppress", name) for entry in self.suppress for name in (entry.device, entry.victim)]
        used += [("quarantine.allow", name) for name in self.quarantine.allow]
        used += [("inventory.unrecorded", name) for name in self.inventory.exempt]
        for key, name in used:
            if name is not None and name not in known and not is_address(name):
                raise ValueError(f"{key}: {name!r} is no MAC, address or name under [devices]. Give its MAC")
        return self


def load_config(path: Path | None) -> Config:
    """The file's config, or the defaults."""
    if path is None:
        return Config()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"config {path} is over the limit of {MAX_BYTES >> 20} MiB.")
        config = Config.model_validate(tomllib.loads(content.decode("utf-8-sig")))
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
    return config.model_copy(update={"model": path.parent / config.model}) if config.model else config


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        if len(problem["loc"]) > 1 and (name := problem["loc"][-1]) in Config.model_fields:
            return f"unknown key {key!r}. Move `{name}` to the top of the file, above the first [section]"
        return f"unknown key {key!r}. Check its spelling and the section that it is under"
    if problem["type"] == "tuple_type":
        return f"{key}: should be a list, in [brackets], or entries under [[{key}]]"
    return (key and f"{key}: ") + problem["msg"].removeprefix("Value error, ")
