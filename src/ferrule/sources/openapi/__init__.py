"""The operations of an OpenAPI 3 document as tools."""

from ferrule.sources.openapi.toolset import OpenApiToolset as OpenApiToolset
