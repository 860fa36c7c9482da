"""A streamed chat with Google's SDK, which calls the function by itself."""

from google import genai
from google.genai.types import GenerateContentConfig


def get_weather(city: str) -> str:
    """Returns the weather in a city."""
    return f"It is sunny in {city}."


client = genai.Client()
chat = client.chats.create(model="gemini-2.5-flash", config=GenerateContentConfig(tools=[get_weather]))
for chunk in chat.send_message_stream("Do I need an umbrella in Oslo?"):
    for part in chunk.parts or []:
        if part.text:
            print("model:", part.text)
