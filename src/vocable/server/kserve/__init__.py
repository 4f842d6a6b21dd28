"""Triton's protocols (KServe v2), over HTTP and gRPC."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from vocable.server.service import Service


class Models:
    def __init__(self, service: Service) -> None:
        self.service = service


def add_routes(app: web.Application, models: Models) -> None:
    pass


@asynccontextmanager
async def serving_grpc(models: Models, address: str) -> AsyncIterator[int]:
    """Listen at "host:port" and yield the port. Raises OSError if it cannot be had."""
    yield 0
