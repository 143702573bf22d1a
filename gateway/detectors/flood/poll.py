# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Weighted votes, in bounded memory."""

from typing import Any

MOST_CHOICES = 32


class Poll:
    def __init__(self) -> None:
        self.votes: dict[Any, float] = {}  # by choice
        self.total = 0.0
        self.leader: Any = None

    def vote(self, choice: Any, weight: float) -> None:
        votes = self.votes
        self.total += weight
        if len(votes) == MOST_CHOICES and choice not in votes:
            for loser in sorted(votes, key=votes.__getitem__)[: MOST_CHOICES // 2]:
                del votes[loser]
            self._elect()
        votes[choice] = count = votes.get(choice, 0.0) + weight
        if len(votes) == 1 or (choice != self.leader and count >= votes[self.leader]):
            self._elect()

    def share(self, choice: Any) -> float:
        return self.votes.get(choice, 0.0) / self.total

    def winner(self) -> Any:
        """The choice of nearly all, or None."""
        return self.leader if self.share(self.leader) >= 0.8 else None

    def _elect(self) -> None:
        """Of equals, the oldest choice leads."""
        most = -1.0
        for choice, count in self.votes.items():
            if count > most:
                self.leader, most = choice, count
