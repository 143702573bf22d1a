"""Finds the detectors: each is a module of this package, or a folder of it with a `detector.py`."""

import importlib
import pkgutil
import re
from typing import Annotated

from gateway import detectors
from gateway.core.section import After
from gateway.detectors.detector import DETECTORS as _FOUND

for _module in pkgutil.iter_modules(detectors.__path__, f"{detectors.__name__}."):
    importlib.import_module(_module.name + ".detector" * _module.ispkg)

DETECTORS = tuple(sorted(_FOUND, key=lambda detector: detector.kinds[0].signature_id))
KINDS = {kind.name: kind for detector in DETECTORS for kind in detector.kinds}
SEVERITIES = {name: kind.severity for name, kind in KINDS.items()}
FAMILIES = tuple(dict.fromkeys(kind.family for kind in KINDS.values()))


def kind_name(text: str) -> str:
    """Of a kind or a family, however it is typed."""
    name = re.sub("[ -]", "_", text.strip().lower())
    if name not in (*FAMILIES, *KINDS):
        raise ValueError(f"should be one of {', '.join(dict.fromkeys((*FAMILIES, *KINDS)))}")
    return name


KindName = Annotated[str, After(kind_name)]
