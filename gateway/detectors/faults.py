"""What becomes of a detector's own error. A packet that trips one detector must not blind the rest."""

import time

UNHEALTHY_SECONDS = 600


class Faults:
    def __init__(self, tolerated: bool) -> None:
        self._tolerated = tolerated
        self._until: dict[str, float] = {}  # by detector

    def note(self, name: str, error: Exception) -> None:
        if not self._tolerated:
            raise error
        if self._until.get(name, 0) <= time.monotonic():
            import logging  # only the daemon gets here, and a replay starts sooner without it

            log = logging.getLogger(__name__)
            self._until[name] = time.monotonic() + UNHEALTHY_SECONDS
            log.error("%s failed, and may have missed something. Please report this.", name, exc_info=error)

    def problems(self) -> list[str]:
        failed = [name for name, until in self._until.items() if until > time.monotonic()]
        return [f"{name} failed, and may have missed something. See `journalctl -u gateway`." for name in failed]
