"""Calls a tool with the official client, given only the URL. The caller completes authorization."""

import argparse
import asyncio

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def print_authorization_url(url: str) -> None:
    print("open", url, flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("tool")
    options = parser.parse_args()

    auth = BrowserAuth("Python client", open_url=print_authorization_url)
    async with (
        httpx2.AsyncClient(auth=auth, trust_env=False) as http,
        Client(streamable_http_client(options.url, http_client=http)) as client,
    ):
        result = await client.call_tool(options.tool, {})
        print("result", result.model_dump_json(by_alias=True, exclude_unset=True))


if __name__ == "__main__":
    asyncio.run(main())
