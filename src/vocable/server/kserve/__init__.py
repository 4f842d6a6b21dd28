"""Triton's protocols (KServe v2), over HTTP and gRPC."""

from vocable.server.kserve.models import Models
from vocable.server.kserve.routes import add_routes
from vocable.server.kserve.rpc import serving_grpc

__all__ = ["Models", "add_routes", "serving_grpc"]
