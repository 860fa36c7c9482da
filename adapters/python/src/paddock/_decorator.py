"""Makes each call of a function a step."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._proposal import Proposal

if TYPE_CHECKING:
    from ._gate import Gate

F = TypeVar("F", bound=Callable[..., Any])


def gated(
    gate: "Gate",
    function: F,
    name: str | None,
    key: Callable[[dict[str, Any]], str] | None,
    skill: str,
    ignore: Collection[str],
) -> F:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator cannot be a tool: its body would run after its step had finished")
    tool, signature = name or function.__name__, inspect.signature(function)
    if unknown := set(ignore) - set(signature.parameters):
        raise TypeError(f"`{tool}` has no parameter `{min(unknown)}` to ignore")
    hidden = {*ignore, *(first for first in list(signature.parameters)[:1] if first in ("self", "cls"))}

    def propose(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Proposal:
        arguments = _named(signature.bind(*args, **kwargs), hidden)
        return Proposal(tool, arguments, key=key(arguments) if key else "", skill=skill)

    def call(*args: Any, **kwargs: Any) -> Any:
        return gate.call(propose(args, kwargs), lambda: function(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await gate.acall(propose(args, kwargs), lambda: function(*args, **kwargs))

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return cast(F, functools.wraps(function)(acall if is_async else call))


def _named(bound: inspect.BoundArguments, hidden: Collection[str]) -> dict[str, Any]:
    """One spelling for each call, so that how an argument is passed cannot make a new key or dodge a rule."""
    bound.apply_defaults()
    arguments = {name: value for name, value in bound.arguments.items() if name not in hidden}
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            extra = arguments.pop(name, {})
            if clash := extra.keys() & arguments.keys():
                raise TypeError(f"the keyword `{min(clash)}` would hide another argument from the gate")
            arguments.update(extra)
    return arguments
