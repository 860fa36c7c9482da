// Puts each of pi's tool calls to `paddock hook pi`. Whatever goes wrong, the tool does not run.
import { execFile } from "node:child_process";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

const COMMAND: [string, ...string[]] = ["paddock", "hook", "pi"];
// Longer than a card stays open.
const TIMEOUT_MS = 1_000_000;

interface Answer {
  continue?: boolean;
  hookSpecificOutput?: { permissionDecision: "ask" | "deny"; permissionDecisionReason: string };
}

async function hook(event: string, context: ExtensionContext, fields: object = {}): Promise<Answer> {
  const [program, ...options] = COMMAND;
  const output = await new Promise<string>((resolve, reject) => {
    const child = execFile(program, options, { timeout: TIMEOUT_MS }, (error, stdout, stderr) => {
      if (error) reject(new Error(stderr.trim() || `paddock: ${error.message}`));
      else resolve(stdout);
    });
    // If it has stopped reading, its exit says why.
    child.stdin?.on("error", () => undefined);
    child.stdin?.end(JSON.stringify({ hook_event_name: event, cwd: context.cwd, ...fields }));
  });
  return output.trim() ? (JSON.parse(output) as Answer) : {};
}

function said(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export default function paddock(pi: ExtensionAPI): void {
  pi.on("session_start", async (_, context) => {
    await hook("SessionStart", context);
  });

  pi.on("tool_call", async (call, context) => {
    try {
      const answer = await hook("PreToolUse", context, { tool_name: call.toolName, tool_input: call.input });
      if (!answer.hookSpecificOutput) return undefined;
      const { permissionDecision: decision, permissionDecisionReason: reason } = answer.hookSpecificOutput;
      if (decision === "ask" && context.hasUI && (await context.ui.confirm(reason, JSON.stringify(call.input)))) {
        return undefined;
      }
      return { block: true, reason, terminate: answer.continue === false };
    } catch (error) {
      return { block: true, reason: said(error) };
    }
  });

  pi.on("tool_result", async (result, context) => {
    const tool_response = { content: result.content, isError: result.isError };
    try {
      await hook("PostToolUse", context, { tool_name: result.toolName, tool_input: result.input, tool_response });
      return undefined;
    } catch (error) {
      // The tool has run, so the model must not be led to run it again.
      return { content: [...result.content, { type: "text" as const, text: said(error) }] };
    }
  });
}
