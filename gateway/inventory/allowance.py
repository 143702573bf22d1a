"""Keeps the services and names of all devices together within a fixed amount of memory.

The limits for each device cannot: one device may pose as a thousand, and fill them all.
"""

from collections.abc import Collection

from gateway.core.durations import HOUR
from gateway.inventory.catalogue import Catalogue
from gateway.inventory.profile import Profile, weight_of, worth

MOST_BYTES = 7 << 19  # a home of 250 devices takes 3 MiB
QUIET_BYTES = 1792  # a device that takes no more loses nothing. A full table of them takes half the allowance.
FEWER = 24  # services that a busy device keeps at first, if it is not steady


def make_room(profiles: Collection[Profile], catalogue: Catalogue, most_bytes: int) -> int:
    """Busy devices that are not steady give up some. Then the newest devices give up all.

    So forged MACs pay for each other, and what an older, steady device has always done stays. Returns the bytes
    that were free without that.
    """
    excess = weight_of(profiles) - most_bytes
    if excess <= 0:
        return -excess
    ranked = sorted(profiles, key=_seniority)
    for profile in [each for each in ranked if len(each.services) > FEWER and not each.steady]:
        if (excess := excess - _cut(profile, catalogue, FEWER)) <= 0:
            return 0
    for profile in ranked:
        if profile.weight() > QUIET_BYTES and (excess := excess - _cut(profile, catalogue, 0)) <= 0:
            return 0
    return 0


def _seniority(profile: Profile) -> tuple[int, int]:
    """The order must not change from one call to the next, or each device would lose its habits in turn."""
    return min(profile.watched, HOUR), -profile.first_seen


def _cut(profile: Profile, catalogue: Catalogue, keep: int) -> int:
    """Returns the bytes that are freed."""
    before = profile.weight()
    evicted = sorted(profile.services.values(), key=worth)[: len(profile.services) - keep]
    if any(service.usual for service in evicted):
        profile.unsettle()
    catalogue.evict(profile, evicted)
    profile.shrink(everything=not keep)
    return int(before - profile.weight())
