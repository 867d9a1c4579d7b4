"""A support desk for many customers, with one agent. A refund waits in the `chats` table until the staff answer.

Start it with `python examples/support.py`. The docs explain it under "Serve many users".
"""

import asyncio
import json
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakValueDictionary

import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ferrule import Agent, Answer, ApprovalPending, Context, FerruleError, Session, ToolError, tool

db = sqlite3.connect(os.environ.get("SUPPORT_DB", "support.db"), isolation_level=None, check_same_thread=False)
db.executescript("""
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS customers (name TEXT PRIMARY KEY, token TEXT UNIQUE, plan TEXT);
    CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, customer TEXT, item TEXT, refunds INT DEFAULT 0);
    CREATE TABLE IF NOT EXISTS chats (customer TEXT PRIMARY KEY, session TEXT, waits INT);
""")


@dataclass
class Customer:
    name: str
    plan: str


@tool(read_only=True)
async def list_orders(context: Context[Customer]) -> list[dict[str, Any]]:
    """List the customer's orders."""
    rows = db.execute("SELECT number, item, refunds FROM orders WHERE customer = ?", [context.deps.name])
    return [{"number": number, "item": item, "refunded": bool(refunds)} for number, item, refunds in rows]


@tool(needs_approval=True)
async def refund(context: Context[Customer], number: int) -> str:
    """Refund one of the customer's orders."""
    change = "UPDATE orders SET refunds = refunds + 1 WHERE number = ? AND customer = ? AND NOT refunds"
    if not db.execute(change, [number, context.deps.name]).rowcount:
        raise ToolError(f"The customer has no order {number} that can be refunded.")
    return f"Order {number} is refunded."


@tool(available=lambda context: context.deps.plan == "gold")
async def book_call(context: Context[Customer], day: str) -> str:
    """Book a telephone call with the customer's own adviser."""
    return f"An adviser will call {context.deps.name} on {day}."


agent = Agent(
    instructions=lambda context: f"You are a shop's support desk. The customer is {context.deps.name}.",
    tools=[list_orders, refund, book_call],
    approve=lambda question: Answer.LATER,
)
turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # a conversation takes one run at a time


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)
Login = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


async def logged_in(login: Login) -> Customer:
    if row := db.execute("SELECT name, plan FROM customers WHERE token = ?", [login.credentials]).fetchone():
        return Customer(*row)
    raise HTTPException(401, "This is no customer's token.")


async def staff_only(login: Login) -> None:
    if not secrets.compare_digest(login.credentials.encode(), os.environ.get("STAFF_TOKEN", "").encode()):
        raise HTTPException(403, "This is not the staff's token.")


def load(name: str) -> Session:
    row = db.execute("SELECT session FROM chats WHERE customer = ?", [name]).fetchone()
    return Session.from_json(row[0]) if row else Session()


def save(name: str, session: Session) -> None:
    db.execute("REPLACE INTO chats VALUES (?, ?, ?)", [name, session.to_json(), bool(session.questions)])


def sse(event: dict[str, Any]) -> str:
    return f"data: {json.dumps(event)}\n\n"


@app.post("/chat")
async def chat(customer: Annotated[Customer, Depends(logged_in)], prompt: Annotated[str, Body(embed=True)]) -> Any:
    async def events() -> AsyncIterator[str]:
        async with turns.setdefault(customer.name, asyncio.Lock()):
            if (session := load(customer.name)).questions:  # a new prompt would call the refund off
                yield sse({"type": "waiting"})
                return
            try:
                async with aclosing(agent.stream(prompt, session=session, deps=customer)) as stream:
                    async for event in stream:
                        yield sse(event.to_dict())
            except ApprovalPending:
                save(customer.name, session)
                yield sse({"type": "waiting"})
            except FerruleError as error:
                yield sse({"type": "error", "text": str(error)})
            finally:
                save(customer.name, session)

    return StreamingResponse(events(), media_type="text/event-stream")


@app.get("/approvals", dependencies=[Depends(staff_only)])
async def approvals() -> list[dict[str, Any]]:
    names = [name for (name,) in db.execute("SELECT customer FROM chats WHERE waits")]
    return [{"customer": name, **question.to_dict()} for name in names for question in load(name).questions]


@app.post("/approvals/{name}/{call_id}", dependencies=[Depends(staff_only)])
async def decide(name: str, call_id: str, approved: Annotated[bool, Body(embed=True)]) -> dict[str, Any]:
    async with turns.setdefault(name, asyncio.Lock()):
        session = load(name)
        if call_id not in [question.id for question in session.questions]:
            raise HTTPException(404, "No such question waits.")
        session.answer(call_id, approved)
        customer = Customer(*db.execute("SELECT name, plan FROM customers WHERE name = ?", [name]).fetchone())
        try:
            return {"type": "done", "text": (await agent.resume(session, deps=customer)).text}
        except ApprovalPending:
            return {"type": "waiting"}
        except FerruleError as error:
            raise HTTPException(502, str(error)) from None
        finally:
            save(name, session)


if __name__ == "__main__":
    db.execute("INSERT OR IGNORE INTO customers VALUES ('Ann', 'token-of-ann', 'gold')")
    db.execute("INSERT OR IGNORE INTO orders VALUES (7, 'Ann', 'a teapot', 0)")
    uvicorn.run(app, port=int(os.environ.get("PORT", "8000")))
