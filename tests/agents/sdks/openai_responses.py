"""A streamed tool loop with OpenAI's Responses API, which sends every output item back."""

import json
from typing import Any

from openai import OpenAI
from openai.types.responses import FunctionToolParam

GET_WEATHER: FunctionToolParam = {
    "type": "function",
    "name": "get_weather",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
        "additionalProperties": False,
    },
}

client = OpenAI(max_retries=0)
conversation: list[Any] = [{"role": "user", "content": "Do I need an umbrella in Oslo?"}]
while True:
    with client.responses.stream(
        model="gpt-5",
        input=conversation,
        tools=[GET_WEATHER],
        include=["reasoning.encrypted_content"],
    ) as stream:
        response = stream.get_final_response()
    print("model:", response.output_text)
    calls = [item for item in response.output if item.type == "function_call"]
    if not calls:
        break
    conversation += response.output
    for call in calls:
        city = json.loads(call.arguments)["city"]
        weather = f"It is sunny in {city}."
        conversation.append({"type": "function_call_output", "call_id": call.call_id, "output": weather})
