"""Strict mocks of the hosted APIs. Each refuses what its provider does, in the provider's words.

Field names follow the types in the `openai` and `anthropic` packages. The wording of refusals
follows errors that users have reported. No mock was compared with a live service.
"""

from support.providers.chat import ChatCompletions, DeepSeek, Ollama, Vertex
from support.providers.messages import Bedrock, Messages
from support.providers.responses import Responses

__all__ = ["Bedrock", "ChatCompletions", "DeepSeek", "Messages", "Ollama", "Responses", "Vertex"]

# Those that every test of `provider` runs on. Each of the others differs in one way.
PROVIDERS = [Responses, Messages, ChatCompletions, Vertex]
