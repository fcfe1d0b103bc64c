"""The one way in which the command declines."""


class RefusalError(Exception):
    """What happened and what to do next, laid out like Heartwood's other errors."""

    def __init__(self, message: str, *, hint: str) -> None:
        super().__init__(f"error: {message} [HW-EXAMPLE-001]\n\nhint: {hint}")
