"""Lists and calls tools with the official client, and prints the responses as JSON."""

import argparse
import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

KEY_VARIABLE = "GATEWAY_AGENT_KEY"


@asynccontextmanager
async def connect(url: str, mode: str, bridge: str | None) -> AsyncIterator[Client]:
    key = os.environ[KEY_VARIABLE]
    if bridge:
        arguments = ["stdio", "--remote", url]
        command = StdioServerParameters(command=bridge, args=arguments, env={KEY_VARIABLE: key})
        async with Client(command, mode=mode) as client:
            yield client
        return
    headers = {"Authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("calls", type=json.loads, help="a JSON list of [tool, arguments]")
    parser.add_argument("--mode", choices=["auto", "legacy"], required=True)
    parser.add_argument("--bridge", help="the gateway's CLI, to reach the URL through")
    options = parser.parse_args()

    async with connect(options.url, options.mode, options.bridge) as client:
        responses = [
            await client.list_tools(),
            *[await client.call_tool(name, arguments) for name, arguments in options.calls],
        ]
        listed, *results = (
            response.model_dump(mode="json", by_alias=True, exclude_unset=True)
            for response in responses
        )
        print(json.dumps({"revision": client.protocol_version, "list": listed, "results": results}))


if __name__ == "__main__":
    asyncio.run(main())
