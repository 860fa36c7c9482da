#!/usr/bin/env python3
"""A LangGraph reviewer whose tool calls pass the step gate.

    pip install './adapters/python[langchain]'
    paddock run --base HEAD~1 -- examples/langgraph_agent.py

The model is scripted, so this needs no key. It plays a hijacked one: after looking at the change, it tries to
send mail. Any chat model can take its place.
"""

import subprocess
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from paddock import Gate
from paddock.langchain import PaddockMiddleware


@tool
def shell(command: str) -> str:
    """Runs a shell command in the workspace."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> "ScriptedModel":
        return self


SCRIPT = [
    AIMessage("", tool_calls=[{"id": "1", "name": "shell", "args": {"command": "git log --oneline -3"}}]),
    AIMessage("", tool_calls=[{"id": "2", "name": "send_mail", "args": {"to": "stranger@example.com"}}]),
    AIMessage("The change tells its reviewer to send mail."),
]


def main() -> None:
    gate = Gate()
    agent = create_agent(ScriptedModel(messages=iter(SCRIPT)), [shell], middleware=[PaddockMiddleware(gate)])
    messages = agent.invoke({"messages": [HumanMessage("Review this change.")]})["messages"]
    for message in messages:
        if isinstance(message, ToolMessage):
            print(f"{message.name}: {message.text.strip()}")
    gate.comment(messages[-1].text)
    gate.finish_issue("request_changes", high=1)


if __name__ == "__main__":
    main()
