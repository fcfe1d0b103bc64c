"""The one exception that Heartwood raises."""


class HeartwoodError(Exception):
    """A failure with a stable `code`, a `message` that says what happened, and a `hint`."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]\nhint: {self.hint}"


def from_json(error: dict[str, str]) -> HeartwoodError:
    """An error as the command prints it, which may have further fields."""
    return HeartwoodError(error["code"], error["message"], error["hint"])
