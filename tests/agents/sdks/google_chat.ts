// A streamed chat with Google's SDK, which calls the function by itself.

import { type CallableTool, GoogleGenAI, Type } from "@google/genai";

const getWeather: CallableTool = {
  tool: async () => ({
    functionDeclarations: [
      {
        name: "get_weather",
        description: "Returns the weather in a city.",
        parameters: { type: Type.OBJECT, properties: { city: { type: Type.STRING } } },
      },
    ],
  }),
  callTool: async (calls) =>
    calls.map(({ name, args }) => ({
      functionResponse: { name, response: { result: `It is sunny in ${args?.city}.` } },
    })),
};

const client = new GoogleGenAI({});
const chat = client.chats.create({ model: "gemini-2.5-flash", config: { tools: [getWeather] } });
const stream = await chat.sendMessageStream({ message: "Do I need an umbrella in Oslo?" });
for await (const chunk of stream) {
  for (const part of chunk.candidates?.[0].content?.parts ?? []) {
    if (part.text) {
      console.log("model:", part.text);
    }
  }
}
