"""`status.json`: a run at a glance."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel

KEY = "status.json"
State = Literal["running", "finished", "stopped", "failed"]


class Status(BaseModel):
    format_version: Literal[1] = 1
    game: str
    state: State
    frames: int
    best_score: float | None
    updated: AwareDatetime
