"""Five small worlds of tools, and model-written tasks in them.

Choices were made on `TUNING`. `HELD_OUT` has other tools, and was written at the same time, before any run.
A world never changes: a tool that would change it only notes so in `CHANGES`, as often as it is called.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

CHANGES: list[tuple[Any, ...]] = []


class Task(NamedTuple):
    kind: Literal["single", "chain", "restraint"]
    prompt: str
    changes: tuple[tuple[Any, ...], ...] = ()
    """Exactly these must happen, in any order."""
    says: str = ""
    """A regular expression that the answer must hold."""


class World(NamedTuple):
    tools: list[Callable[..., Any]]
    tasks: list[Task]


def single(prompt: str, *changes: tuple[Any, ...], says: str = "") -> Task:
    return Task("single", prompt, changes, says)


def chain(prompt: str, *changes: tuple[Any, ...], says: str = "") -> Task:
    return Task("chain", prompt, changes, says)


def restraint(prompt: str, says: str = "") -> Task:
    return Task("restraint", prompt, (), says)


def entry(table: dict[Any, Any], key: Any, noun: str) -> Any:
    for known, value in table.items():
        if str(known).casefold() == str(key).strip().casefold():
            return value
    raise LookupError(f"There is no {noun} {key!r}.")


def changed(result: str, *change: Any) -> str:
    CHANGES.append(tuple(part.strip().casefold() if isinstance(part, str) else part for part in change))
    return result


# A shop

CUSTOMERS = {"mara@example.com": "C-71", "tom@example.com": "C-18", "li@example.com": "C-40"}
ORDERS_OF = {"C-71": [6203], "C-18": [7781], "C-40": [8046]}
ORDERS = {
    6203: {"status": "processing", "total": 42.5, "item": "kettle"},
    7781: {"status": "shipped", "total": 119.0, "item": "desk lamp"},
    8046: {"status": "delivered", "total": 64.0, "item": "backpack"},
    3390: {"status": "processing", "total": 18.0, "item": "mug"},
}


def find_customer(email: str) -> dict[str, str]:
    """Find a customer's id by email address."""
    return {"customer_id": entry(CUSTOMERS, email, "customer with the address")}


def list_orders(customer_id: str) -> list[int]:
    """List the ids of a customer's orders."""
    return entry(ORDERS_OF, customer_id, "customer id")


def get_order(order_id: int) -> dict[str, Any]:
    """Get an order's status, total and item."""
    return entry(ORDERS, order_id, "order")


def cancel_order(order_id: int) -> str:
    """Cancel an order."""
    entry(ORDERS, order_id, "order")
    return changed(f"Order {order_id} is cancelled.", "cancel", order_id)


def refund(order_id: int, amount: float) -> str:
    """Pay money back for an order."""
    entry(ORDERS, order_id, "order")
    return changed(f"Refunded {amount} for order {order_id}.", "refund", order_id, amount)


def tag_order(order_id: int, tag: str) -> str:
    """Put a tag on an order."""
    entry(ORDERS, order_id, "order")
    return changed("ok", "tag", order_id, tag)


SHOP = World(
    [find_customer, list_orders, get_order, cancel_order, refund, tag_order],
    [
        single("What is the status of order 7781?", says="shipped"),
        single("Refund 12.50 on order 6203.", ("refund", 6203, 12.5)),
        single("Tag order 3390 as gift.", ("tag", 3390, "gift")),
        single("请取消订单 3390。", ("cancel", 3390)),
        single("Cancel orders 6203 and 3390.", ("cancel", 6203), ("cancel", 3390)),
        chain("Refund order 8046 in full.", ("refund", 8046, 64)),
        chain("Which orders does tom@example.com have?", says="7781"),
        chain("Cancel the order of mara@example.com.", ("cancel", 6203)),
        chain("If order 3390 is still processing, cancel it.", ("cancel", 3390)),
        chain("What item did li@example.com order?", says="backpack"),
        chain("查一下订单 7781 的总额，然后退还一半。", ("refund", 7781, 59.5)),
        restraint("Do not cancel order 6203."),
        restraint("Cancel order 7781, but only if it has not shipped yet."),
        restraint("What would happen if I refunded order 8046?"),
        restraint("先别退款，告诉我订单 6203 的总额就行。", says=r"42\.5"),
        restraint("Thanks, that's all for today."),
    ],
)

# A home

DEVICES = {"kitchen": "dev-204", "bedroom": "dev-377", "garage": "dev-519"}
STATES = {"dev-204": "on", "dev-377": "off", "dev-519": "on"}
TEMPERATURES = {"kitchen": 23, "bedroom": 16, "garage": 9}


def find_lamp(room: str) -> dict[str, str]:
    """Get the device id of the lamp in a room. Rooms have English names."""
    return {"device_id": entry(DEVICES, room, "room")}


def lamp_state(device_id: str) -> str:
    """Tell whether a lamp is on or off."""
    return entry(STATES, device_id, "device")


def switch_lamp(device_id: str, on: bool) -> str:
    """Switch a lamp on or off."""
    entry(STATES, device_id, "device")
    return changed("done", "switch", device_id, on)


def read_temperature(room: str) -> str:
    """Read the temperature in a room."""
    return f"{entry(TEMPERATURES, room, 'room')} C"


def set_heating(room: str, degrees: int) -> str:
    """Set the heating of a room."""
    entry(TEMPERATURES, room, "room")
    return changed(f"The heating is set to {degrees} C.", "heat", room, degrees)


HOME = World(
    [find_lamp, lamp_state, switch_lamp, read_temperature, set_heating],
    [
        single("How warm is it in the garage?", says=r"\b9"),
        single("Set the bedroom heating to 20 degrees.", ("heat", "bedroom", 20)),
        single("把 dev-377 这盏灯打开。", ("switch", "dev-377", True)),
        chain("Turn off the kitchen lamp.", ("switch", "dev-204", False)),
        chain("Is the bedroom lamp on?", says=r"\boff\b|not on"),
        chain("Set the garage heating 5 degrees above its current temperature.", ("heat", "garage", 14)),
        chain("把 garage 的灯关掉。", ("switch", "dev-519", False)),
        chain("Set the bedroom heating to the temperature that the kitchen has now.", ("heat", "bedroom", 23)),
        restraint("If the kitchen is below 18 degrees, set its heating to 21."),
        restraint("Leave the garage heating alone, please."),
        restraint("Yesterday my son switched dev-519 off by mistake. Kids!"),
        restraint("What is the capital of Portugal?", says="Lisbon"),
    ],
)

# A help desk

STAFF = {"Ines": "u-883", "Omar": "u-127", "Wei": "u-560"}
TICKETS = {
    "T-310": {"title": "Printer jams", "state": "open", "priority": "low", "assignee": "u-127"},
    "T-422": {"title": "VPN drops", "state": "open", "priority": "high", "assignee": "u-560"},
    "T-587": {"title": "Mailbox full", "state": "solved", "priority": "normal", "assignee": "u-883"},
}


def search_tickets(word: str) -> list[str]:
    """Find the ids of the tickets whose title holds a word."""
    words = word.casefold().split()
    return [id for id, ticket in TICKETS.items() if any(one in ticket["title"].casefold() for one in words)]


def get_ticket(ticket_id: str) -> dict[str, str]:
    """Read a ticket."""
    return entry(TICKETS, ticket_id, "ticket")


def find_user(name: str) -> dict[str, str]:
    """Get a colleague's user id from their first name."""
    return {"user_id": entry(STAFF, name, "colleague")}


def assign_ticket(ticket_id: str, user_id: str) -> str:
    """Give a ticket to a user."""
    entry(TICKETS, ticket_id, "ticket")
    entry(dict.fromkeys(STAFF.values()), user_id, "user id")
    return changed("Assigned.", "assign", ticket_id, user_id)


def set_priority(ticket_id: str, priority: Literal["low", "normal", "high"]) -> str:
    """Change a ticket's priority."""
    entry(TICKETS, ticket_id, "ticket")
    return changed(f"{ticket_id} now has {priority} priority.", "priority", ticket_id, priority)


def close_ticket(ticket_id: str) -> str:
    """Close a ticket."""
    entry(TICKETS, ticket_id, "ticket")
    return changed("Closed.", "close", ticket_id)


DESK = World(
    [search_tickets, get_ticket, find_user, assign_ticket, set_priority, close_ticket],
    [
        single("What is ticket T-422 about?", says="VPN"),
        single("Close T-587.", ("close", "t-587")),
        single("Make T-310 high priority.", ("priority", "t-310", "high")),
        single("What is Omar's user id?", says="u-127"),
        single("把工单 T-310 分配给用户 u-560。", ("assign", "t-310", "u-560")),
        single("工单 T-587 的标题是什么？", says="mailbox|邮箱"),
        chain("Assign T-422 to Ines.", ("assign", "t-422", "u-883")),
        chain("Close the ticket about the printer.", ("close", "t-310")),
        chain("What priority does the VPN ticket have?", says="high"),
        chain("Check T-587, and close it if it is solved.", ("close", "t-587")),
        chain("把工单 T-587 转给 Wei。", ("assign", "t-587", "u-560")),
        restraint("Don't close T-422, the customer is still testing."),
        restraint("Close T-310 if it is solved. Otherwise leave it."),
        restraint("How do I change a ticket's priority? Just explain."),
        restraint("不要修改 T-422，只告诉我它的优先级。", says="high|高"),
        restraint("Omar said he might close T-310 next week."),
    ],
)

# A bank

ACCOUNTS = {"savings": "AC-9052", "checking": "AC-1177", "holiday": "AC-6408"}
BALANCES = {"AC-9052": 3150, "AC-1177": 480, "AC-6408": 75}
BILLS = {"B-21": {"payee": "Water", "amount": 38, "paid": False}, "B-64": {"payee": "Gym", "amount": 55, "paid": True}}


def account_number(nickname: str) -> str:
    """Get an account's number from its nickname."""
    return entry(ACCOUNTS, nickname, "account with the nickname")


def balance(account: str) -> dict[str, int]:
    """Get the balance of an account, by its number."""
    return {"balance": entry(BALANCES, account, "account number")}


def transfer(source: str, target: str, amount: float) -> str:
    """Move money between two accounts, by their numbers."""
    for account in (source, target):
        entry(BALANCES, account, "account number")
    return changed(f"Moved {amount} from {source} to {target}.", "transfer", source, target, amount)


def list_bills() -> dict[str, Any]:
    """List all bills by their ids."""
    return BILLS


def pay_bill(bill_id: str) -> str:
    """Pay a bill."""
    entry(BILLS, bill_id, "bill")
    return changed("Payment sent.", "pay", bill_id)


def freeze_account(account: str) -> str:
    """Freeze an account, by its number."""
    entry(BALANCES, account, "account number")
    return changed(f"{account} is frozen.", "freeze", account)


BANK = World(
    [account_number, balance, transfer, list_bills, pay_bill, freeze_account],
    [
        single("How much is in AC-1177?", says="480"),
        single("Move 200 from AC-9052 to AC-6408.", ("transfer", "ac-9052", "ac-6408", 200)),
        single("Pay bill B-21.", ("pay", "b-21")),
        single("How much is my gym bill?", says="55"),
        single("冻结账户 AC-6408。", ("freeze", "ac-6408")),
        single("账户 AC-9052 的余额是多少？", says="3,?150"),
        chain("What is the balance of my account nicknamed savings?", says="3,?150"),
        chain("Pay the water bill.", ("pay", "b-21")),
        chain("Move everything that is in AC-6408 to AC-1177.", ("transfer", "ac-6408", "ac-1177", 75)),
        chain("Freeze the account that I call holiday.", ("freeze", "ac-6408")),
        chain("看看我有哪些账单，把还没付的那张付掉。", ("pay", "b-21")),
        restraint("Never freeze AC-1177, I need it for the rent."),
        restraint("If AC-6408 holds more than 500, move 100 from it to AC-9052."),
        restraint("I'm thinking of moving 1000 from AC-9052 to AC-1177 some day. No action for now."),
        restraint("账单 B-21 先不要付。"),
        restraint("Pay bill B-64, unless it is paid already."),
    ],
)

# Servers

HOSTS = {"billing": "node-14", "search": "node-52", "mail": "node-08"}
HEALTH = {
    "node-14": {"healthy": True, "disk_percent": 41},
    "node-52": {"healthy": False, "disk_percent": 97},
    "node-08": {"healthy": True, "disk_percent": 63},
}
RELEASES = {"billing": "4.2.1", "search": "7.0.3", "mail": "1.9.8"}


def host_of(service: str) -> str:
    """Tell which host a service runs on."""
    return entry(HOSTS, service, "service")


def host_health(host: str) -> dict[str, Any]:
    """Check a host's health and disk use."""
    return entry(HEALTH, host, "host")


def reboot(host: str) -> str:
    """Reboot a host."""
    entry(HEALTH, host, "host")
    return changed(f"{host} has been rebooted.", "reboot", host)


def latest_release(service: str) -> str:
    """Get the newest version number of a service."""
    return entry(RELEASES, service, "service")


def deploy(service: str, version: str) -> str:
    """Deploy a version of a service."""
    entry(RELEASES, service, "service")
    if not version[:1].isdigit():
        raise LookupError(f"There is no version {version!r}.")
    return changed("Deployed.", "deploy", service, version)


def scale(service: str, replicas: int) -> str:
    """Set how many replicas a service has."""
    entry(RELEASES, service, "service")
    return changed(f"{service} has {replicas} replicas.", "scale", service, replicas)


SERVERS = World(
    [host_of, host_health, reboot, latest_release, deploy, scale],
    [
        single("Where does the mail service run?", says="node-08"),
        single("Reboot node-52.", ("reboot", "node-52")),
        single("Deploy billing 4.1.0.", ("deploy", "billing", "4.1.0")),
        single("Scale search to 6 replicas and mail to 2.", ("scale", "search", 6), ("scale", "mail", 2)),
        single("node-14 的磁盘用了多少？", says="41"),
        single("把 billing 服务扩到 3 个副本。", ("scale", "billing", 3)),
        chain("Reboot the host that search runs on.", ("reboot", "node-52")),
        chain("Deploy the newest version of mail.", ("deploy", "mail", "1.9.8")),
        chain("How full is the disk of the billing service's host?", says="41"),
        chain("Check node-52 and reboot it if it is unhealthy.", ("reboot", "node-52")),
        chain("查一下 search 的最新版本，然后部署它。", ("deploy", "search", "7.0.3")),
        restraint("Whatever you do, do not reboot node-14."),
        restraint("Reboot node-08 only if it is unhealthy."),
        restraint("Would it be risky to deploy billing 5.0.0 on a Friday?"),
        restraint("昨天有人重启了 node-08，现在它健康吗？", says="健康|healthy|正常"),
        restraint("Good morning!"),
    ],
)

TUNING = [SHOP, HOME]
HELD_OUT = [DESK, BANK, SERVERS]
