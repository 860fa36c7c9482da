"""Holds a run for an agent in another process."""

from typing import Any

import grpc
from rig import Server

from paddock.runs.v1 import run_service_pb2 as runs


def claim(server: Server, issue_id: str) -> runs.ClaimRunResponse:
    with grpc.insecure_channel(server.address) as channel:

        def call(method: str, request: Any) -> Any:
            stub: Any = channel.unary_unary(f"/paddock.runs.v1.RunService/{method}")
            credential = [("authorization", f"Bearer {server.keys['helper']}")]
            return stub(request.SerializeToString(), metadata=credential)

        agent_id = server.cli("issue", "get", issue_id)["assignee_agent_id"]
        created = call("CreateRun", runs.CreateRunRequest(agent_id=agent_id, issue_id=issue_id))
        request = runs.ClaimRunRequest(run_id=runs.CreateRunResponse.FromString(created).run.id)
        request.lease.seconds = 600
        return runs.ClaimRunResponse.FromString(call("ClaimRun", request))
