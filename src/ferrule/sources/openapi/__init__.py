"""The operations of an OpenAPI 3 document as tools."""

from ferrule.sources.openapi.toolset import OpenApi as OpenApi
