"""The agent that test_restart.py kills. It says where it has got to, and there it waits to be killed.

Its arguments are its directory, and for a run of its own, the issue and the run to retry.
"""

import json
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from scripted import Scripted

from paddock import Gate, Run
from paddock.langchain import PaddockMiddleware

home = Path(sys.argv[1])


def say(**news: object) -> None:
    print(json.dumps(news), flush=True)


@tool
def send_mail(to: str) -> str:
    """Sends mail."""
    with (home / "outbox").open("a") as outbox:
        outbox.write(f"{to}\n")
    return "receipt 42"


@wrap_tool_call
def stall_before_the_checkpoint(request: Any, handler: Any) -> Any:
    result = handler(request)
    if "paddock" not in result.response_metadata:
        say(sent=True)
        signal.pause()
    return result


def main() -> None:
    opened = Run(sys.argv[2], retry_of=sys.argv[3]) if sys.argv[2:] else nullcontext(Gate())
    with opened as gate, SqliteSaver.from_conn_string(str(home / "checkpoints.db")) as saver:
        agent: Any = create_agent(
            Scripted(turns=[[("send_mail", {"to": "ann"})]]),
            [send_mail],
            middleware=[stall_before_the_checkpoint, PaddockMiddleware(gate, on_card="interrupt")],
            checkpointer=saver,
        )
        config = {"configurable": {"thread_id": "1"}}
        given: Any = Command(resume=True) if agent.get_state(config).values else {"messages": ["go"]}
        while pauses := (state := agent.invoke(given, config, durability="sync")).get("__interrupt__"):
            say(card_id=pauses[0].value["card_id"])
            input()
            given = Command(resume=True)
        say(messages=[message.text for message in state["messages"]])


if __name__ == "__main__":
    main()
