// A streamed tool loop with OpenAI's runner for Chat Completions.

import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
// This does not ask for usage, so the gateway has to.
const runner = client.chat.completions.runTools({
  model: "gpt-5",
  messages: [{ role: "user", content: "Do I need an umbrella in Oslo?" }],
  tools: [
    {
      type: "function",
      function: {
        name: "get_weather",
        description: "Returns the weather in a city.",
        parameters: { type: "object", properties: { city: { type: "string" } } },
        parse: JSON.parse,
        function: ({ city }: { city: string }) => `It is sunny in ${city}.`,
      },
    },
  ],
  stream: true,
});
console.log("model:", await runner.finalContent());
