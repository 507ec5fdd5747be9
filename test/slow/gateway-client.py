"""Drives a gateway with E2B's Python SDK, and prints what it saw as JSON."""

import asyncio
import json

from e2b import AsyncSandbox, CommandExitException, Sandbox

seen = {}

sandbox = Sandbox.create(envs={"GREETING": "hello"}, request_timeout=300)
seen["output"] = sandbox.commands.run("echo $GREETING $(whoami)").stdout
try:
    sandbox.commands.run("exit 3")
except CommandExitException as error:
    seen["exitCode"] = error.exit_code

sandbox.files.make_dir("watched")
watcher = sandbox.files.watch_dir("watched")
sandbox.files.write("watched/note.txt", "kept")
events = []
while not events:
    events = watcher.get_new_events()
seen["event"] = events[0].name
watcher.stop()

sandbox.pause()
seen["state"] = sandbox.get_info().state


async def rejoin():
    again = await AsyncSandbox.connect(sandbox.sandbox_id)
    seen["file"] = await again.files.read("watched/note.txt")
    seen["killed"] = await again.kill()


asyncio.run(rejoin())
print(json.dumps(seen))
