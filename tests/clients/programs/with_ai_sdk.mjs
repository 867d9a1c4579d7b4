// Arguments: the protocol and the prompt.
import { readFileSync, writeFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [protocol, prompt] = process.argv.slice(2);
const server = { name: "ferrule", baseURL: process.env.OPENAI_BASE_URL, apiKey: process.env.OPENAI_API_KEY };
const provider = { chat: createOpenAICompatible, responses: createOpenAI, messages: createAnthropic }[protocol];
const tools = {
  read_file: tool({
    inputSchema: z.object({ path: z.string() }),
    execute: ({ path }) => readFileSync(path, "utf8"),
  }),
  write_file: tool({
    inputSchema: z.object({ path: z.string(), content: z.string() }),
    execute: ({ path, content }) => writeFileSync(path, content) ?? "Written.",
  }),
};

console.log(await streamText({ model: provider(server)("m"), tools, prompt, stopWhen: stepCountIs(20) }).text);
