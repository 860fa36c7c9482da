// A streamed tool loop with OpenAI's Responses API, which sends every output item back.

import OpenAI from "openai";
import { toResponseInputItems } from "openai/lib/responses/ResponseInputItems";

const getWeather: OpenAI.Responses.FunctionTool = {
  type: "function",
  name: "get_weather",
  strict: true,
  parameters: {
    type: "object",
    properties: { city: { type: "string" } },
    required: ["city"],
    additionalProperties: false,
  },
};

const client = new OpenAI({ maxRetries: 0 });
const conversation: OpenAI.Responses.ResponseInput = [
  { role: "user", content: "Do I need an umbrella in Oslo?" },
];
while (true) {
  const stream = client.responses.stream({
    model: "gpt-5",
    input: conversation,
    tools: [getWeather],
    include: ["reasoning.encrypted_content"],
  });
  const response = await stream.finalResponse();
  console.log("model:", response.output_text);
  const calls = response.output.filter((item) => item.type === "function_call");
  if (calls.length === 0) {
    break;
  }
  conversation.push(...toResponseInputItems(response.output));
  for (const call of calls) {
    const { city } = JSON.parse(call.arguments);
    const weather = `It is sunny in ${city}.`;
    conversation.push({ type: "function_call_output", call_id: call.call_id, output: weather });
  }
}
