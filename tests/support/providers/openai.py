"""What OpenAI's two APIs share."""

from support.providers.base import NAME, Provider, require


class OpenAI(Provider):
    missing = "Missing required parameter: '{}'."
    unknown = "Unknown parameter: '{}'."
    # A model that does not reason has none.
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    def authenticate(self, headers):
        given = headers["Authorization"]
        require(given, "You didn't provide an API key.", 401, cause="key")
        message = f"Incorrect API key provided: {given.removeprefix('Bearer ')}."
        require(given == f"Bearer {self.key}", message, 401, "invalid_api_key", cause="key")

    def error(self, status, message, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        if status == 429:
            kind, code = code or "tokens", code or "rate_limit_exceeded"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def page(self, query):
        listed = {"object": "model", "created": 1768435200, "owned_by": "system"}
        return {"object": "list", "data": [{"id": name, **listed} for name in self.models]}

    def check_model(self, name):
        message = f"The model `{name}` does not exist or you do not have access to it."
        require(name in self.models, message, 404, "model_not_found", cause="model")

    def check_effort(self, effort, param):
        if effort is None:
            return
        blame = {"cause": "effort", "param": param}
        message = f"Unsupported parameter: '{param}' is not supported with this model."
        require(self.efforts, message, code="unsupported_parameter", **blame)
        message = (
            f"Unsupported value: '{param}' does not support '{effort}' with this model. "
            f"Supported values are: {', '.join(map(repr, self.efforts))}."
        )
        require(effort in self.efforts, message, code="unsupported_value", **blame)

    def check_name(self, name, where):
        message = f"Invalid '{where}': string does not match pattern '^[a-zA-Z0-9_-]+$'."
        require(NAME.fullmatch(name), message, code="invalid_value")
        self.check_length(name, where, 64)

    def check_length(self, value, where, most):
        require(value, f"Invalid '{where}': empty string.", code="empty_string")
        message = f"Invalid '{where}': string too long. Expected a string with maximum length"
        require(len(value) <= most, f"{message} {most}.", code="string_above_max_length")

    def check_function(self, function, where):
        self.check_name(function["name"], f"{where}name")
        schema = function.get("parameters") or {"type": "object"}
        invalid = f"Invalid schema for function '{function['name']}': "
        code = "invalid_function_parameters"
        require(schema.get("type") == "object", f"{invalid}it must be of type object.", code=code)
        for name, member in schema.get("properties", {}).items():
            has_items = member.get("type") != "array" or "items" in member
            require(has_items, f"{invalid}array schema missing items in '{name}'.", code=code)
        if function.get("strict"):
            is_closed = schema.get("additionalProperties") is False
            is_whole = set(schema.get("required", [])) == set(schema.get("properties", {}))
            message = f"{invalid}every property must be required, and no other allowed."
            require(is_closed and is_whole, message, code=code)
