"""The lines that the engine writes with `-json`."""

import json
from dataclasses import dataclass
from typing import Any

_STEP_OUTCOMES = {"apply_start": "working", "apply_complete": "done", "apply_errored": "failed"}
_RULE_FOOTER = "\n\nThis was checked by the validation rule at "


@dataclass(frozen=True)
class Diagnostic:
    summary: str
    detail: str = ""
    is_error: bool = True
    file: str = ""
    line: int = 0
    context: str = ""
    address: str = ""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Diagnostic":
        place = data.get("range") or {}
        return cls(
            summary=data["summary"],
            detail=data.get("detail", ""),
            is_error=data["severity"] == "error",
            file=place.get("filename", ""),
            line=place.get("start", {}).get("line", 0),
            context=(data.get("snippet") or {}).get("context") or "",
            address=data.get("address", ""),
        )

    @property
    def rule_message(self) -> str | None:
        """The author's `error_message`, if a validation rule failed."""
        message, footer, _ = self.detail.rpartition(_RULE_FOOTER)
        return message if footer else None

    def __str__(self) -> str:
        # The engine's snippet is left out: requesters read this and may not see the configuration.
        place = f"{self.file}, line {self.line}: " if self.file else ""
        return f"{place}{self.summary}. {self.detail}".strip()


@dataclass(frozen=True)
class Step:
    """News about one resource during an apply."""

    address: str
    action: str
    outcome: str


@dataclass(frozen=True)
class Event:
    text: str
    diagnostic: Diagnostic | None = None
    step: Step | None = None


def parse(line: str) -> Event:
    """Read one line. Crashes and providers' own output are plain text."""
    try:
        data = json.loads(line)
        text, kind = data["@message"], data.get("type")
    except (ValueError, KeyError, TypeError):
        return Event(line)
    if kind == "diagnostic":
        diagnostic = Diagnostic.from_json(data["diagnostic"])
        return Event(f"{'Error' if diagnostic.is_error else 'Warning'}: {diagnostic}", diagnostic)
    if kind in _STEP_OUTCOMES:
        hook = data["hook"]
        return Event(text, step=Step(hook["resource"]["addr"], hook["action"], _STEP_OUTCOMES[kind]))
    return Event(text)


def errors_in(lines: list[str]) -> list[Diagnostic]:
    diagnostics = (parse(line).diagnostic for line in lines)
    return [diagnostic for diagnostic in diagnostics if diagnostic and diagnostic.is_error]
