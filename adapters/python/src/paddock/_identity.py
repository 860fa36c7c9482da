"""Asks whom a token stands for."""

from ._script import Caller, Script
from .policy.v1.policy_service_pb2 import GetCallerRequest, GetCallerResponse
from .policy.v1.trust_pb2 import Identity


def identify(caller: Caller) -> Script[Identity]:
    method = "/paddock.policy.v1.PolicyService/GetCaller"
    return (yield from caller.call(method, GetCallerRequest(), GetCallerResponse)).identity
