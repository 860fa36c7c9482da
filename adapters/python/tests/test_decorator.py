import asyncio
import inspect
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pydantic
import pytest
from agents import function_tool
from langchain_core.tools import tool
from rig import Server

from paddock import Denied, Pending, Run


def test_how_an_argument_is_passed_makes_no_new_step(run: Run) -> None:
    posted: list[str] = []

    @run.tool
    def post(text: str, channel: str = "all") -> int:
        posted.append(text)
        return len(posted)

    assert [post("a"), post(text="a"), post("a", "all"), post("b")] == [1, 1, 1, 2]


def test_async_functions_methods_and_callables_are_gated(server: Server, run: Run) -> None:
    class Board:
        @run.tool
        async def post(self, text: str) -> str:
            return text

        async def __call__(self, text: str) -> str:
            raise KeyError(text)

    assert inspect.iscoroutinefunction(Board.post)
    assert asyncio.run(Board().post("a")) == "a"
    with pytest.raises(KeyError):
        asyncio.run(run.tool(name="look")(Board())("a"))
    assert server.states(run.run_id) == ["succeeded", "failed"]


def test_a_person_is_shown_every_argument_that_is_not_ignored(server: Server) -> None:
    @dataclass
    class Attachment:
        path: Path

    class Header(pydantic.BaseModel):
        day: date

    with server.run(wait=0) as run:

        @run.tool(name="send_mail", ignore=["client"])
        def send(client: object, *parts: object, urgent: bool = False, **more: str) -> None:
            pytest.fail("the tool ran")

        with pytest.raises(Pending) as pending:
            send(object(), Attachment(Path("a.txt")), Header(day=date(2030, 1, 2)), to="ann")
        card = server.cli("card", "show", pending.value.card_id)
    shown = json.loads(card["payload"]["request_confirmation"]["target"])
    assert shown == {"parts": [{"path": "a.txt"}, {"day": "2030-01-02"}], "urgent": False, "to": "ann"}


def test_a_key_cannot_be_reused_for_other_arguments(run: Run) -> None:
    @run.tool(key=lambda arguments: f"order-{arguments['order']}")
    def post(order: int, text: str) -> None:
        assert text == "a"

    post(1, "a")
    with pytest.raises(Denied, match=r"^step_key_reused"):
        post(1, "b")


def test_frameworks_and_type_checkers_see_the_signature(run: Run) -> None:
    @run.tool
    def look(path: str, depth: int = 1) -> str:
        """Looks at a path."""
        return path

    assert tool(look).args.keys() == function_tool(look).params_json_schema["properties"].keys()
    assert list(tool(look).args) == ["path", "depth"]
    assert tool(look).invoke({"path": "a"}) == "a"
    with pytest.raises(TypeError):
        # With --strict, mypy fails on this comment if the call stops being an error.
        look(depth=2)  # type: ignore[call-arg]


def test_what_would_dodge_the_gate_is_refused(run: Run) -> None:
    def lines() -> Iterator[str]:
        yield "late"

    def look(to: str, /, **more: str) -> None:
        pytest.fail("the tool ran")

    with pytest.raises(TypeError, match="generator"):
        run.tool(lines)
    with pytest.raises(TypeError, match="no parameter `secert`"):
        run.tool(ignore=["secert"])(look)
    with pytest.raises(TypeError, match="would hide"):
        run.tool(look)("stranger", to="ann")
