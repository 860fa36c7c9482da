// A streamed tool loop with Anthropic's tool runner, about a document that the model may cite.

import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const getWeather = betaTool({
  name: "get_weather",
  description: "Returns the weather in a city.",
  inputSchema: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  run: ({ city }) => `It is sunny in ${city}.`,
});

// The runner logs that it has fallen back from a message thread.
const client = new Anthropic({ maxRetries: 0, logLevel: "info" });
const runner = client.beta.messages.toolRunner({
  model: "claude-sonnet-4-5",
  max_tokens: 2048,
  thinking: { type: "enabled", budget_tokens: 1024 },
  tools: [getWeather],
  messages: [
    {
      role: "user",
      content: [
        {
          type: "document",
          title: "Itinerary",
          source: { type: "text", media_type: "text/plain", data: "Monday: Oslo." },
          citations: { enabled: true },
        },
        { type: "text", text: "Do I need an umbrella?" },
      ],
    },
  ],
  stream: true,
});
for await (const stream of runner) {
  console.log("model:", await stream.finalText());
}
