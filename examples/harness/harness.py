#!/usr/bin/env python3
"""A minimal agent harness on gatehouse's JSON protocol.

Usage: gatehouse start PLAN && harness.py MODEL_COMMAND...

MODEL_COMMAND receives the latest message on stdin. It prints one shell command to run, or nothing to
end its turn. The exit code is 0 only if gatehouse accepts the work.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Callable
from typing import Literal, TypedDict, cast


class Fault(TypedDict):
    gate: str
    problem: str
    remedy: str


class HookReply(TypedDict):
    """See `gatehouse schema hook-reply`."""

    decision: Literal["allow", "block", "continue", "release"]
    accepted: bool
    faults: list[Fault]
    prompt: str | None
    message: str | None


def call_hook(program: str, session_id: str, **fields: object) -> HookReply:
    """Sends one event to `program`. Raises if the hook is missing or crashes, so nothing runs unguarded."""
    event = json.dumps({"session_id": session_id, **fields})
    command = [program, "--host", "generic", "--json"]
    process = subprocess.run(command, input=event, capture_output=True, text=True, check=False)
    return cast(HookReply, json.loads(process.stdout))


def run_shell(command: str) -> str:
    # GATEHOUSE_BUILDER marks the agent's shell, in which the user's commands, such as `cancel`, refuse to run.
    environment = {**os.environ, "GATEHOUSE_BUILDER": "1"}
    process = subprocess.run(
        ["sh", "-c", command], input="", capture_output=True, errors="replace", env=environment, check=False
    )
    return f"{process.stdout}{process.stderr}exit code {process.returncode}"


def run_agent(query_model: Callable[[str], str]) -> HookReply:
    """Runs the model until gatehouse lets it stop, and returns the reply to that stop."""
    session_id = str(uuid.uuid4())
    reply = call_hook("gatehouse-session-hook", session_id, hook_event_name="SessionStart")
    if reply["prompt"] is None:
        raise SystemExit("no loop awaits a builder; run `gatehouse start PLAN` or `gatehouse resume`")
    message = reply["prompt"]
    while True:
        if command := query_model(message).strip():
            reply = call_hook("gatehouse-pre-tool-use", session_id, tool_name="Bash", tool_input={"command": command})
            if reply["decision"] == "allow":
                message = run_shell(command)
                continue
        else:
            reply = call_hook("gatehouse-stop-hook", session_id)
            if reply["decision"] in ("allow", "release"):
                return reply
        for fault in reply["faults"]:
            print(f"{fault['gate']}: {fault['problem']}", file=sys.stderr)
        message = reply["prompt"] or ""


def main() -> int:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    reply = run_agent(lambda message: subprocess.check_output(sys.argv[1:], input=message, text=True))
    print(reply["message"] or "No loop is active.")
    return 0 if reply["accepted"] else 1


if __name__ == "__main__":
    sys.exit(main())
