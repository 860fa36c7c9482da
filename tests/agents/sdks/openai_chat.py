"""A streamed tool loop with OpenAI's Chat Completions, which sends each message back."""

from typing import Any

from openai import OpenAI, pydantic_function_tool
from pydantic import BaseModel


class Place(BaseModel):
    city: str


client = OpenAI(max_retries=0)
messages: list[Any] = [{"role": "user", "content": "Do I need an umbrella in Oslo?"}]
while True:
    # This does not ask for usage, so the gateway has to.
    with client.chat.completions.stream(
        model="gpt-5",
        messages=messages,
        tools=[pydantic_function_tool(Place, name="get_weather")],
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    print("model:", message.content)
    if not message.tool_calls:
        break
    messages.append(message)
    for call in message.tool_calls:
        place = Place.model_validate_json(call.function.arguments)
        weather = f"It is sunny in {place.city}."
        messages.append({"role": "tool", "tool_call_id": call.id, "content": weather})
