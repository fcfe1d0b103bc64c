"""What the service says when it refuses, and what the mock says of a caller's mistake."""

STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


class Refusal(Exception):
    def __init__(self, status, reason, message):
        super().__init__(message)
        self.status = status
        self.detail = {"reason": reason, "message": message}

    @property
    def body(self):
        about = {"code": self.status, "status": STATUSES.get(self.status, "UNKNOWN")}
        errors = [self.detail | {"domain": "global"}]
        return {"error": about | {"message": str(self), "errors": errors}}


class GrantRefusal(Refusal):
    """The token endpoint's errors have OAuth's shape."""

    @property
    def body(self):
        return {"error": self.detail["reason"], "error_description": str(self)}


class Violation(Refusal):
    """Something that no correct client sends, or that the mock cannot vouch for."""

    def __init__(self, message):
        super().__init__(400, "invalid", message)


def require(condition, message):
    if not condition:
        raise Violation(message)


def invalid_query(message):
    return Refusal(400, "invalidQuery", message)


def not_found(what):
    return Refusal(404, "notFound", f"Not found: {what}")
