"""A streamed tool loop with Anthropic's tool runner, about a document that the model may cite."""

import logging

from anthropic import Anthropic, beta_tool


@beta_tool
def get_weather(city: str) -> str:
    """Returns the weather in a city."""
    return f"It is sunny in {city}."


# The runner logs that it has fallen back from a message thread.
logging.basicConfig()
logging.getLogger("anthropic").setLevel(logging.INFO)

runner = Anthropic(max_retries=0).beta.messages.tool_runner(
    model="claude-sonnet-4-5",
    max_tokens=2048,
    thinking={"type": "enabled", "budget_tokens": 1024},
    tools=[get_weather],
    messages=[
        {
            "role": "user",
            "content": [
                {
                    "type": "document",
                    "title": "Itinerary",
                    "source": {"type": "text", "media_type": "text/plain", "data": "Monday: Oslo."},
                    "citations": {"enabled": True},
                },
                {"type": "text", "text": "Do I need an umbrella?"},
            ],
        }
    ],
    stream=True,
)
for stream in runner:
    print("model:", "".join(stream.text_stream))
