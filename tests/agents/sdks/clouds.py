"""Streams one answer with a cloud's client, created as the manual says. The argument names it."""

import sys

MESSAGES = [{"role": "user", "content": "Hello."}]
BEDROCK_MODEL = "us.anthropic.claude-sonnet-4-6"


def aws():
    import boto3

    client = boto3.client("bedrock-runtime")
    messages = [{"role": "user", "content": [{"text": "Hello."}]}]
    for event in client.converse_stream(modelId=BEDROCK_MODEL, messages=messages)["stream"]:
        yield event.get("contentBlockDelta", {}).get("delta", {}).get("text")


def ask_claude(client, model):
    with client.messages.stream(model=model, max_tokens=100, messages=MESSAGES) as stream:
        yield from stream.text_stream


def anthropic_bedrock():
    from anthropic import AnthropicBedrock

    return ask_claude(AnthropicBedrock(), BEDROCK_MODEL)


def anthropic_vertex():
    from anthropic import AnthropicVertex

    return ask_claude(AnthropicVertex(access_token="unused"), "claude-sonnet-4-6")


def google():
    from google import genai

    with genai.Client(vertexai=True) as client:
        for chunk in client.models.generate_content_stream(model="gemini-2.5-pro", contents="Hi."):
            yield chunk.text


def azure():
    from openai import AzureOpenAI

    client = AzureOpenAI()
    for chunk in client.chat.completions.create(model="gpt-5", messages=MESSAGES, stream=True):
        yield from (choice.delta.content for choice in chunk.choices)


CLIENTS = [aws, anthropic_bedrock, anthropic_vertex, google, azure]
ask = next(client for client in CLIENTS if client.__name__ == sys.argv[1])
print("model:", "".join(text for text in ask() if text))
