"""The files that a reading leaves out, by reason."""

from dataclasses import dataclass, field

from segdata.files.entries import Entry

NOT_PICTURES = "that are not pictures"
UNREADABLE = "in a picture format that no installed library reads"


@dataclass
class PassedOver:
    """Files by reason. A reason continues the words "3 files", as in "that are not pictures"."""

    by_reason: dict[str, list[Entry]] = field(default_factory=dict)
    # The sources' paths, innermost first. Notes name a file from there down.
    roots: list[str] = field(default_factory=list)

    def add(self, reason: str, *entries: Entry) -> None:
        if entries:
            self.by_reason.setdefault(reason, []).extend(entries)

    def __len__(self) -> int:
        return sum(len(entries) for entries in self.by_reason.values())

    @property
    def unreadable(self) -> list[Entry]:
        """The pictures that cannot be opened here, such as HEIC."""
        return self.by_reason.get(UNREADABLE, [])

    def notes(self, pictures_only: bool = False) -> list[str]:
        """A sentence for each reason, with an example. No sentence holds a local path."""
        return [
            f"Passed over {len(entries):,} file(s) {reason}, such as {self._inner(entries[0])}."
            for reason, entries in self.by_reason.items()
            if not (pictures_only and reason == NOT_PICTURES)
        ]

    def _inner(self, entry: Entry) -> str:
        return next(
            (entry.path[len(root) + 1 :] for root in self.roots if entry.path.startswith(f"{root}/")), entry.name
        )
