"""Measure guided tool calling on an embedded model: python benchmarks/guided.py [PART] [-m SOURCE].

The tools and tasks are model-written, and each part has tools of its own. The prompts and rules were tuned on
`tuning`. `held-out` was known when they were written, and led to one fix; `later` was written
afterwards. No tool but the built-in `calculate` carries examples. Each task runs twice: with its tool alone, and
among three tools, one of them `calculate`.
"""

import argparse
import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from ferrule import Agent
from ferrule.builtins.calculator import calculate
from ferrule.models import ModelSettings
from ferrule.models.local import LocalModel


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Get the current weather for a city."""
    return f"18 degrees {unit}, cloudy"


def lookup_order(order_id: str) -> dict[str, str]:
    """Look up the status of an order."""
    return {"status": "shipped", "carrier": "DHL"}


def km_to_miles(km: float) -> float:
    """Convert kilometres to miles."""
    return round(km * 0.621371, 2)


def gcd(a: int, b: int) -> int:
    """Return the greatest common divisor of two integers."""
    return a if b == 0 else gcd(b, a % b)


def read_section(path: str, section: str) -> str:
    """Read one section of an .ini file."""
    return "host = db.internal\nport = 5432"


def convert_length(value: float, from_unit: str, to_unit: str) -> float:
    """Convert a length between units."""
    return 41.75


def search_books(query: str, limit: int = 5, author: str | None = None) -> list[str]:
    """Search the library's catalogue."""
    return ["The Long Tide", "Salt Roads"]


def set_light(room: str, on: bool) -> str:
    """Turn the light in a room on or off."""
    return "done"


def average(values: list[float]) -> float:
    """The mean of some numbers."""
    return sum(values) / len(values)


def reverse(s: str) -> str:
    """Reverse a string."""
    return s[::-1]


def server_uptime() -> str:
    """How long the server has been running."""
    return "14 days"


def count_vowels(word: str) -> int:
    """Count how many vowels a word has."""
    return sum(letter in "aeiou" for letter in word.lower())


def to_fahrenheit(celsius: float) -> float:
    """Convert a temperature from Celsius to Fahrenheit."""
    return celsius * 9 / 5 + 32


def stock_level(sku: str, warehouse: Literal["north", "south"] = "north") -> int:
    """Return the number of items in stock for a product."""
    return 317


def rectangle_area(width: int, height: int) -> int:
    """Compute the area of a rectangle."""
    return width * height


def phone_number(name: str) -> str:
    """Find a colleague's phone number."""
    return "+44 20 7946 0111"


def exchange(amount: float, source: str, target: str) -> str:
    """Exchange money from one currency to another."""
    return f"91.40 {target}"


def create_ticket(title: str, priority: Literal["low", "normal", "high"] = "normal") -> str:
    """Open a support ticket."""
    return "Created T-881"


def tail_log(filename: str, lines: int = 10) -> str:
    """Show the last lines of a log file."""
    return "12:00 started\n12:01 ready"


def shout(message: str) -> str:
    """Return the message in upper case."""
    return message.upper()


def split_bill(total: float, people: int, tip_percent: float = 0) -> float:
    """Split a restaurant bill evenly."""
    return round(total * (1 + tip_percent / 100) / people, 2)


def local_time(city: str) -> str:
    """Tell the time in a city."""
    return "14:05"


def is_prime(n: int) -> bool:
    """Check whether a number is prime."""
    return n > 1 and all(n % divisor for divisor in range(2, n))


def translate(text: str, language: str) -> str:
    """Translate text into another language."""
    return "bonjour"


def bmi(weight_kg: float, height_m: float) -> float:
    """Body mass index."""
    return round(weight_kg / height_m**2, 1)


def share_price(ticker: str) -> float:
    """Latest price of a stock."""
    return 187.4


def send_message(recipient: str, body: str) -> str:
    """Send a chat message to someone."""
    return "sent"


def days_between(start: str, end: str) -> int:
    """Number of days between two ISO dates."""
    return 45


def slugify(title: str, separator: str = "-") -> str:
    """Make a URL slug."""
    return separator.join(title.lower().split())


def find_trains(origin: str, destination: str, first_class: bool = False) -> str:
    """List train connections."""
    return "08:12, 09:40"


def power(base: int, exponent: int) -> int:
    """Raise a number to a power."""
    return base**exponent


def define(term: str) -> str:
    """Look a word up in the dictionary."""
    return "lasting a very short time"


Task = tuple[Any, str, dict[str, Any] | str | None]
"""A tool, a prompt, and the right arguments, or the right result, or None where no call is wanted."""

TUNING: list[Task] = [
    (calculate, "What is 12345 + 67890?", "80235"),
    (calculate, "Calculate 17 * 23", "391"),
    (calculate, "What's 144 divided by 12?", "12"),
    (calculate, "How much is (8 + 4) * 15?", "180"),
    (calculate, "Subtract 19 from 200", "181"),
    (calculate, "What is 48 times 12?", "576"),
    (count_words, "How many words are in 'the quick brown fox jumps'?", {"text": "the quick brown fox jumps"}),
    (count_words, "Count the words in: any tool, any model", {"text": "any tool, any model"}),
    (count_words, 'Use count_words on "to be or not to be"', {"text": "to be or not to be"}),
    (count_words, "Count the words in hello big wide world", {"text": "hello big wide world"}),
    (get_weather, "What is the weather in Paris?", {"city": "Paris"}),
    (get_weather, "Weather in New York in fahrenheit, please", {"city": "New York", "unit": "fahrenheit"}),
    (get_weather, "Is it raining in Oslo?", {"city": "Oslo"}),
    (get_weather, "how's the weather in san francisco today", {"city": "san francisco"}),
    (lookup_order, "Where is my order A-1042?", {"order_id": "A-1042"}),
    (lookup_order, "What is the status of order 77812?", {"order_id": "77812"}),
    (lookup_order, "Has ZX99 shipped yet?", {"order_id": "ZX99"}),
    (km_to_miles, "Convert 42.2 km to miles", {"km": 42.2}),
    (km_to_miles, "How many miles is 1,500 kilometres?", {"km": 1500}),
    (gcd, "What is the greatest common divisor of 84 and 36?", {"a": 84, "b": 36}),
    (gcd, "gcd of 1071 and 462", {"a": 1071, "b": 462}),
    (read_section, "Read the database section of app.ini", {"path": "app.ini", "section": "database"}),
    (read_section, "What port is in the server section of conf/a.ini?", {"path": "conf/a.ini", "section": "server"}),
    (read_section, "Show [mail] from /tmp/x_1/settings.ini", {"path": "/tmp/x_1/settings.ini", "section": "mail"}),
    (read_section, "In setup.ini, what is in section logging?", {"path": "setup.ini", "section": "logging"}),
    (convert_length, "Convert 12 feet to meters", {"value": 12, "from_unit": "feet", "to_unit": "meters"}),
    (convert_length, "What is 3.5 km in yards?", {"value": 3.5, "from_unit": "km", "to_unit": "yards"}),
    (search_books, "Search for books about sailing", {"query": "sailing"}),
    (search_books, "Find 3 books about ancient Rome", {"query": "ancient Rome", "limit": 3}),
    (search_books, "Search books on whales by the author Melville", {"query": "whales", "author": "Melville"}),
    (set_light, "Turn on the kitchen light", {"room": "kitchen", "on": True}),
    (set_light, "Switch the light off in the bedroom", {"room": "bedroom", "on": False}),
    (average, "What is the average of 4, 8 and 15?", {"values": [4, 8, 15]}),
    (gcd, "Find the gcd with b = 12 and a = 90", {"a": 90, "b": 12}),
    (count_words, "How many words are in the sentence I like green tea?", {"text": "I like green tea"}),
    (get_weather, "Do I need an umbrella in Buenos Aires?", {"city": "Buenos Aires"}),
    (read_section, "Read section paths from ./tool.ini", {"path": "./tool.ini", "section": "paths"}),
    (reverse, "Reverse the word stressed", {"s": "stressed"}),
    (reverse, "What is 'hello world' backwards?", {"s": "hello world"}),
    (server_uptime, "How long has the server been up?", {}),
    (calculate, "Hello!", None),
    (calculate, "What is the capital of France?", None),
    (get_weather, "Hi, how are you?", None),
    (get_weather, "Who wrote Hamlet?", None),
    (count_words, "What is the capital of France?", None),
    (lookup_order, "Thanks, that is all.", None),
    (read_section, "Tell me a joke", None),
]
HELD_OUT: list[Task] = [
    (calculate, "What is 9876 - 1234?", "8642"),
    (calculate, "Work out 250 / 8 for me", "31.25"),
    (calculate, "Multiply 37 by 41", "1517"),
    (calculate, "what's 1999 plus 2001", "4000"),
    (calculate, "Compute 3 * (14 - 5) + 2", "29"),
    (count_vowels, "How many vowels are in banana?", {"word": "banana"}),
    (count_vowels, 'Count the vowels in the word "education".', {"word": "education"}),
    (count_vowels, "Vowel count for Mississippi", {"word": "Mississippi"}),
    (to_fahrenheit, "What is 37 degrees Celsius in Fahrenheit?", {"celsius": 37}),
    (to_fahrenheit, "Convert -12.5 C to F", {"celsius": -12.5}),
    (stock_level, "How many of SKU-2231 are in stock?", {"sku": "SKU-2231"}),
    (stock_level, "Check the stock of B77 in the south warehouse", {"sku": "B77", "warehouse": "south"}),
    (stock_level, "Do we have any K-9000 left?", {"sku": "K-9000"}),
    (rectangle_area, "What is the area of a 12 by 7 rectangle?", {"width": 12, "height": 7}),
    (rectangle_area, "Area of a rectangle with height 3 and width 20", {"width": 20, "height": 3}),
    (phone_number, "What is the phone number of Grace Hopper?", {"name": "Grace Hopper"}),
    (phone_number, "Find Miguel's number", {"name": "Miguel"}),
    (phone_number, "How can I reach Priya?", {"name": "Priya"}),
    (exchange, "Exchange 100 USD to EUR", {"amount": 100, "source": "USD", "target": "EUR"}),
    (exchange, "How much is 250 pounds in yen?", {"amount": 250, "source": "pounds", "target": "yen"}),
    (create_ticket, 'Open a ticket titled "Printer is jammed"', {"title": "Printer is jammed"}),
    (create_ticket, "Create a high priority ticket: VPN is down", {"title": "VPN is down", "priority": "high"}),
    (tail_log, "Show the last 25 lines of /var/log/web.log", {"filename": "/var/log/web.log", "lines": 25}),
    (tail_log, "What is at the end of worker.log?", {"filename": "worker.log"}),
    (shout, "Shout 'dinner is ready'", {"message": "dinner is ready"}),
    (shout, "Put good morning everyone in upper case", {"message": "good morning everyone"}),
    (split_bill, "Split a bill of 96.50 between 4 people", {"total": 96.5, "people": 4}),
    (split_bill, "Split $120 among three people with a 15% tip", {"total": 120, "people": 3, "tip_percent": 15}),
    (local_time, "What time is it in Tokyo?", {"city": "Tokyo"}),
    (local_time, "Give me the current time for Rio de Janeiro.", {"city": "Rio de Janeiro"}),
    (calculate, "Good evening", None),
    (calculate, "Why is the sky blue?", None),
    (local_time, "Hey there, who are you?", None),
    (phone_number, "What is the largest planet?", None),
    (shout, "Thank you!", None),
    (stock_level, "Write a short poem about autumn", None),
]
LATER: list[Task] = [
    (calculate, "I need 365 times 24", "8760"),
    (calculate, "Take 58 away from 1000", "942"),
    (calculate, "What's half of 850?", "425"),
    (calculate, "Can you add up 14, 27 and 99?", "140"),
    (is_prime, "Is 97 prime?", {"n": 97}),
    (is_prime, "Check 221 for primality", {"n": 221}),
    (translate, "Translate good morning into French", {"text": "good morning", "language": "French"}),
    (translate, "How do you say 'thank you' in Polish?", {"text": "thank you", "language": "Polish"}),
    (bmi, "What is my BMI at 70 kg and 1.75 m?", {"weight_kg": 70, "height_m": 1.75}),
    (bmi, "I am 1.6 metres tall and weigh 55 kilos. Body mass index?", {"weight_kg": 55, "height_m": 1.6}),
    (share_price, "What is MSFT trading at?", {"ticker": "MSFT"}),
    (share_price, "Get me the share price for NVDA, please.", {"ticker": "NVDA"}),
    (send_message, "Send Omar a message saying I will be late", {"recipient": "Omar", "body": "I will be late"}),
    (send_message, 'Message Lena: "see you at noon"', {"recipient": "Lena", "body": "see you at noon"}),
    (days_between, "How many days from 2025-01-10 to 2025-02-24?", {"start": "2025-01-10", "end": "2025-02-24"}),
    (days_between, "Days between 3 May 2024 and 9 June 2024", {"start": "2024-05-03", "end": "2024-06-09"}),
    (slugify, "Slugify My First Blog Post", {"title": "My First Blog Post"}),
    (slugify, "Make a slug for the title 'Ten Tips for Spring'", {"title": "Ten Tips for Spring"}),
    (find_trains, "Find trains from Leeds to King's Lynn", {"origin": "Leeds", "destination": "King's Lynn"}),
    (find_trains, "First class to Bern from Basel", {"origin": "Basel", "destination": "Bern", "first_class": True}),
    (power, "What is 3 to the power of 7?", "2187"),
    (power, "Raise 12 to the 3rd", "1728"),
    (define, "What does ephemeral mean?", {"term": "ephemeral"}),
    (define, "Define carbon sink", {"term": "carbon sink"}),
    (is_prime, "Nice to meet you", None),
    (share_price, "How do bees make honey?", None),
    (define, "Good night!", None),
    (translate, "Where is the Eiffel Tower?", None),
    (calculate, "Name 3 colours", None),
    (slugify, "What can you do?", None),
]
PARTS = {
    "later": (LATER, share_price, define),
    "tuning": (TUNING, lookup_order, get_weather),
    "held-out": (HELD_OUT, phone_number, tail_log),
}


def is_right(function: Callable[..., Any], wanted: dict[str, Any] | str | None, run: Any) -> bool:
    """The first call is the wanted one. An argument spelled out at its default counts as left out."""
    calls = [call for message in run.messages for call in getattr(message, "calls", ())]
    if wanted is None or not calls:
        return wanted is None and not calls
    if isinstance(wanted, str):
        return run.tool_results[0].text.removesuffix(".0") == wanted
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return calls[0].name == function.__name__ and defaults | calls[0].arguments == defaults | wanted


async def measure(part: str, source: str) -> None:
    tasks, *unrelated = PARTS[part]
    model = LocalModel(source)
    await model.prepare()
    scores: defaultdict[str, list[bool]] = defaultdict(list)
    seconds = []
    for function, prompt, wanted in tasks:
        company = dict.fromkeys([function, calculate, *unrelated])
        for setup, tools in (("alone", [function]), ("three tools", list(company)[:3])):
            start = time.perf_counter()
            run = await Agent(model=model, tools=tools, settings=ModelSettings(guided=True)).run(prompt)
            seconds.append(time.perf_counter() - start)
            right = is_right(function, wanted, run)
            stated = right and (wanted is None or run.tool_results[0].text in run.text)
            scores[f"{setup}: {'no needless call' if wanted is None else 'right call'}"].append(right)
            if wanted is not None:
                scores[f"{setup}: and its result stated"].append(stated)
            if not stated:
                calls = [(call.name, call.arguments) for one in run.messages for call in getattr(one, "calls", ())]
                print(f"miss ({setup}): {prompt} -> {calls} {run.text[:60]!r}", flush=True)
    for label, marks in sorted(scores.items()):
        print(f"{label}: {sum(marks)}/{len(marks)}")
    print(f"median run: {statistics.median(seconds):.1f} s on {model.name}")
    await model.aclose()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure guided tool calling.")
    parser.add_argument("part", nargs="?", choices=PARTS, default="later")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="what follows local:")
    options = parser.parse_args()
    asyncio.run(measure(options.part, options.model))
