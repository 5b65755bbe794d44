"""A FastMCP server on a free loopback port, with a tool for each kind of result."""

from typing import Annotated, Literal

from fastmcp import Context, FastMCP, settings
from fastmcp.exceptions import ToolError
from pydantic import BaseModel, Field

server = FastMCP("pantry")


class Item(BaseModel):
    name: str
    grams: Annotated[float, Field(gt=0)]
    shelf: Literal["top", "bottom"] | None = None


class Inventory(BaseModel):
    items: list[Item]
    total_grams: float


@server.tool(annotations={"readOnlyHint": True}, tags={"stock"}, meta={"aisle": 7})
def weigh(items: list[Item]) -> Inventory:
    """Adds up the weight of some items."""
    return Inventory(items=items, total_grams=sum(item.grams for item in items))


@server.tool(title="Label maker")
def label(name: str, copies: int = 1) -> list[str]:
    """Returns a list, which is not an object and so may be wrapped."""
    return [name] * copies


@server.tool
async def count(shelves: int, context: Context) -> int:
    """Reports progress after each shelf."""
    for shelf in range(1, shelves + 1):
        await context.report_progress(shelf, shelves, f"shelf {shelf}")
    return shelves


@server.tool
def tidy() -> None:
    """Returns no value."""


@server.tool
def spill() -> str:
    """Always fails."""
    raise ToolError("The jar broke.")


if __name__ == "__main__":
    # The update check would send a request to PyPI.
    settings.check_for_updates = "off"
    server.run(transport="http", host="127.0.0.1", port=0, show_banner=False)
