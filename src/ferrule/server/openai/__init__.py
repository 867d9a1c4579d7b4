"""OpenAI's API: each agent is a model, and each `provider:model` is reached through the gateway."""

from ferrule.server.openai.routing import routes as routes
