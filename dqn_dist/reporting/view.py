"""What the supervisor tells whoever is watching."""

from dqn_dist.runs.progress import Progress


class View:
    """Ignores everything. Subclasses override what they show."""

    def glance(self, progress: Progress) -> None:
        """Called about twice a second."""

    def row(self, progress: Progress) -> None:
        """Called for each row of `progress.jsonl`."""

    def note(self, text: str) -> None:
        """Something happened that is worth a line."""
