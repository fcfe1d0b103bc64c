"""Strict mocks of the hosted APIs. Each refuses what its provider does, in the provider's words.

Field names follow the types in the `openai` and `anthropic` packages. The wording of refusals
follows errors that users have reported. No mock was compared with a live service.
"""

from support.providers.chat import ChatCompletions, Vertex
from support.providers.messages import Messages
from support.providers.responses import Responses

PROVIDERS = [Responses, Messages, ChatCompletions, Vertex]
