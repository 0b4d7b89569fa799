// Runs the gatehouse hooks in Pi. `gatehouse install` writes this file; do not edit it.
// The commands are in ../gatehouse-hooks.json, and receive Claude Code's payloads.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { fileURLToPath } from "node:url";

const BLOCK_EXIT_CODE = 2;
const DEFAULT_TIMEOUT_SECONDS = 60;
const MAX_OUTPUT_BYTES = 64 << 20;

/** Expands `path` as Pi's tools do after the `tool_call` event. */
function expandPath(path) {
  if (typeof path !== "string") return path;
  return path.startsWith("file://") ? fileURLToPath(path) : path.replace(/^~(?=\/|$)/, () => homedir());
}

/** Returns the name and the input of the Claude Code tool that has the effect of Pi's tool `name`. */
function convertToolCall(name, input) {
  switch (name) {
    case "bash":
      return ["Bash", { command: input.command }];
    case "read":
      return ["Read", { file_path: expandPath(input.path) }];
    case "write":
      return ["Write", { file_path: expandPath(input.path), content: input.content }];
    case "edit": {
      const edits = input.edits?.map((edit) => ({ old_string: edit.oldText, new_string: edit.newText }));
      return ["MultiEdit", { file_path: expandPath(input.path), edits }];
    }
    case "grep":
    case "ls":
      return ["Grep", { path: expandPath(input.path) }];
    case "find":
      return ["Glob", { path: expandPath(input.path), pattern: input.pattern }];
    default:
      return [name, input];
  }
}

/** Resolves to `{ reason }` for a block, and otherwise to `{ stdout }`. Rejects if the command fails. */
function runHandler(handler, payload, signal) {
  const timeout = 1000 * (handler.timeout ?? DEFAULT_TIMEOUT_SECONDS);
  const options = { cwd: payload.cwd, timeout, signal, killSignal: "SIGKILL", maxBuffer: MAX_OUTPUT_BYTES };
  return new Promise((resolve, reject) => {
    const child = execFile("/bin/sh", ["-c", handler.command], options, (error, stdout, stderr) => {
      if (!error) resolve({ stdout });
      else if (error.code === BLOCK_EXIT_CODE) resolve({ reason: stderr.trim() || "Blocked by gatehouse." });
      else reject(new Error(`the gatehouse ${payload.hook_event_name} hook failed (${error.signal ?? error.code})`));
    });
    // The command may exit before it reads its input.
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(payload));
  });
}

function notifyUser(context, text) {
  if (context.hasUI) context.ui.notify(text, "info");
  else console.error(text);
}

export default function registerHooks(pi) {
  // An error here makes Pi exit, so a session does not start without its hooks.
  const settingsText = readFileSync(new URL("../gatehouse-hooks.json", import.meta.url), "utf8");
  const { hooks } = JSON.parse(settingsText.replace(/^\uFEFF/, ""));
  let sessionStartText = "";

  async function runHooks(eventName, context, fields) {
    const sessionId = context.sessionManager.getSessionId();
    const payload = { hook_event_name: eventName, session_id: sessionId, cwd: context.cwd, ...fields };
    let stdout = "";
    for (const handler of (hooks[eventName] ?? []).flatMap((group) => group.hooks)) {
      const result = await runHandler(handler, payload, context.signal);
      if (result.reason) return result;
      stdout += result.stdout;
    }
    return { stdout };
  }

  // Pi denies the call if this handler throws.
  pi.on("tool_call", async (event, context) => {
    const [name, input] = convertToolCall(event.toolName, event.input);
    const { reason } = await runHooks("PreToolUse", context, { tool_name: name, tool_input: input });
    return reason ? { block: true, reason } : undefined;
  });

  pi.on("agent_before_settle", async (event, context) => {
    // Blocking after an API error would retry a failing endpoint without a limit.
    if (event.outcome !== "completed") return undefined;
    try {
      const { reason, stdout } = await runHooks("Stop", context, {});
      if (reason) {
        const entry = { type: "custom_message", customType: "gatehouse", content: reason, display: true };
        return { continue: true, entries: [...event.entries, entry] };
      }
      if (stdout.trim()) notifyUser(context, JSON.parse(stdout).systemMessage);
    } catch (error) {
      notifyUser(context, `gatehouse: this stop was not confirmed; run \`gatehouse status\`. ${error.message}`);
    }
    return undefined;
  });

  pi.on("session_start", async (event, context) => {
    const source = event.reason === "new" ? "clear" : event.reason;
    sessionStartText = (await runHooks("SessionStart", context, { source })).stdout ?? "";
  });

  pi.on("session_shutdown", async (event, context) => {
    await runHooks("SessionEnd", context, { reason: event.reason === "new" ? "clear" : event.reason });
  });

  pi.on("before_agent_start", async (event, context) => {
    const { stdout } = await runHooks("UserPromptSubmit", context, { prompt: event.prompt });
    const content = sessionStartText + (stdout ?? "");
    sessionStartText = "";
    return content.trim() ? { message: { customType: "gatehouse", content, display: true } } : undefined;
  });
}
