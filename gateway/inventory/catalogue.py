"""The services that have answered, of all devices: how many may be in memory, and who shares which."""

from gateway.inventory.profile import Profile, Service, worth

MAX_SERVICES = 256  # of one device, in memory. The store keeps more.
CROWDED = 3072  # services in all, past which a device that adds one keeps fewer:
HABITS = 96  # if it is steady or learning
PASSING = 48  # if it is neither


class Catalogue:
    def __init__(self) -> None:
        self.size = 0
        self.evicted = 0
        self._users: dict[str, int] = {}  # for how many devices each domain or address is usual

    def others(self, profile: Profile, name: str) -> int:
        return self._users.get(name, 0) - bool(profile.uses(name))

    def room(self, profile: Profile, crowded: bool = False) -> int:
        if crowded or self.size >= CROWDED:
            return HABITS if profile.steady or profile.learning else PASSING
        return MAX_SERVICES

    def admit(self, profile: Profile, service: Service) -> None:
        """Only the device's own make room for it."""
        if len(profile.services) >= self.room(profile):
            self.evict(profile, sorted(profile.services.values(), key=worth)[: len(profile.services) // 6])
        if service.usual and not profile.uses(service.name):
            self._share(service.name, 1)
        profile.services[service.key] = service
        self.size += 1

    def evict(self, profile: Profile, services: list[Service]) -> None:
        self.discard(profile, services)
        self.evicted += len(services)

    def discard(self, profile: Profile, services: list[Service]) -> None:
        for service in services:
            del profile.services[service.key]
        self.size -= len(services)
        if names := {service.name for service in services if service.usual}:
            for name in names.difference(key[0] for key, service in profile.services.items() if service.usual):
                self._share(name, -1)

    def set_usual(self, profile: Profile, service: Service, usual: bool) -> None:
        if usual != service.usual:
            before, service.usual = profile.uses(service.name), usual
            self._share(service.name, profile.uses(service.name) - before)

    def _share(self, name: str, change: int) -> None:
        if users := self._users.pop(name, 0) + change:
            self._users[name] = users
