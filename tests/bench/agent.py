"""Times, from where an agent stands, what it waits for. Prints a JSON list of seconds."""

import http.client
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

# An agent does other things between calls, so no cache or thread is kept unusually warm.
PAUSE = 0.005


def first_byte(size):
    base = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
    connection = http.client.HTTPConnection(base.netloc)
    line = 'let found = lookup(&table, "key");\n' * 28
    messages = [{"role": "user", "content": [{"type": "text", "text": line}]}] * size
    body = json.dumps({"model": "claude-haiku-4-5", "max_tokens": 1000, "stream": True, "messages": messages})

    def once():
        began = time.perf_counter()
        connection.request("POST", base.path + "/v1/messages", body.encode())
        response = connection.getresponse()
        response.read(1)
        taken = time.perf_counter() - began
        assert response.status == 200, response.read()
        response.read()
        return taken

    return once


def hook(size):
    command = "cd src && grep -rn lookup . | head; cat > notes <<'END'\n" + "some words\n" * 90 * size + "END"
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": "/workspace"}

    def run(event):
        said = json.dumps({**call, "hook_event_name": event}).encode()
        began = time.perf_counter()
        assert subprocess.check_output(["paddock", "hook", "codex"], input=said) == b""
        return time.perf_counter() - began

    return lambda: max(run("PreToolUse"), run("PostToolUse"))


WARM_UP, COUNTED = 10, 200

task = {"first_byte": first_byte, "hook": hook}[sys.argv[1]]
time_once = task(int(sys.argv[2]))
times = []
for _ in range(WARM_UP + COUNTED):
    time.sleep(PAUSE)
    times.append(time_once())
print(json.dumps(times[WARM_UP:]))
