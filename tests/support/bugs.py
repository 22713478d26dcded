"""A shop with one bug among 150 files, in Python and in JavaScript, and what models might reply to it."""

from dataclasses import dataclass, replace
from itertools import product

from margin_agents import Agent
from tests.support.edits import search, whole

REPORT = "The basket's total ignores quantities: three pens at 5 each cost 5, and should cost 15."
NOUNS = [
    "user",
    "order",
    "stock",
    "mail",
    "page",
    "tax",
    "route",
    "cache",
    "report",
    "invoice",
    "label",
    "queue",
]
VERBS = [
    "load",
    "save",
    "check",
    "render",
    "parse",
    "send",
    "merge",
    "count",
    "sort",
    "sync",
    "audit",
    "total",
]


class Model:
    """It gives its replies in turn, and then the last one again."""

    def __init__(self, name, confidence, *replies, **options):
        self.asked = []

        def reply(messages):
            self.asked.append(messages)
            return f"{replies[min(len(self.asked), len(replies)) - 1]}\nConfidence: {confidence}%"

        self.agent = Agent(reply, name=name, **options)

    @property
    def seen(self):
        return "\n".join(message["content"] for messages in self.asked for message in messages)


@dataclass
class Shop:
    command: str
    basket: str
    code: str
    line: str
    """The bug is in this line."""
    right: str
    breaking: str
    """This passes a test of three pens, and breaks the suite."""
    narrow: str
    """This is right for three of a kind only."""
    filler: str
    test_path: str
    test_form: str
    extras: dict

    def files(self, *, many=False):
        suffix = self.basket.rpartition(".")[2]
        names = list(product(NOUNS, VERBS)) if many else []
        others = {
            f"shop/{noun}/{verb}.{suffix}": self.filler % (f"{verb}_{noun}", noun) for noun, verb in names
        }
        suite = {self.test_path % "basket": self.test_form % ("one_each", 2, 1, 2)}
        return {self.basket: self.code, **suite, **others, **self.extras}

    def fix(self, line):
        return search(self.basket, self.line, line)

    def test(self, quantity=3, total=None, name="quantity"):
        return whole(self.test_path % name, self.test_form % (name, 5, quantity, total or 5 * quantity))


PYTHON = Shop(
    "python -m pytest -q tests",
    "shop/basket.py",
    'def total(items):\n    return sum(item["price"] for item in items)\n\n\n'
    "def is_empty(items):\n    return not items\n",
    '    return sum(item["price"] for item in items)',
    '    return sum(item["price"] * item["quantity"] for item in items)',
    "    return 15",
    '    return sum(item["price"] * (3 if item["quantity"] == 3 else 1) for item in items)',
    "def %s(record):\n    return record[%r]\n",
    "tests/test_%s.py",
    "from shop.basket import total\n\n\n"
    'def test_%s():\n    assert total([{"price": %d, "quantity": %d}]) == %d\n',
    {"shop/__init__.py": "", "README.md": "A shop with a basket.\n", "NOTES.md": "", "LICENSE": ""},
)
JAVASCRIPT = Shop(
    "npm test",
    "shop/basket.js",
    "exports.total = (items) =>\n  items.reduce((sum, item) => sum + item.price, 0);\n\n"
    "exports.isEmpty = (items) => !items.length;\n",
    "  items.reduce((sum, item) => sum + item.price, 0);",
    "  items.reduce((sum, item) => sum + item.price * item.quantity, 0);",
    "  15;",
    "  items.reduce((sum, item) => sum + item.price * (item.quantity === 3 ? 3 : 1), 0);",
    "exports.%s = (record) => record[%r];\n",
    "test/%s.test.js",
    'const assert = require("node:assert");\nconst { test } = require("node:test");\n'
    'const { total } = require("../shop/basket");\n\n'
    'test("%s", () => assert.equal(total([{ price: %d, quantity: %d }]), %d));\n',
    {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "README.md": "A basket.\n",
        "NOTES.md": "",
        "LICENSE": "",
    },
)
UNITTEST = replace(
    PYTHON,
    command="python -m unittest",
    test_form="import unittest\nfrom shop.basket import total\n\n\nclass Test(unittest.TestCase):\n"
    '    def test_%s(self):\n        self.assertEqual(total([{"price": %d, "quantity": %d}]), %d)\n',
    extras={"shop/__init__.py": "", "tests/__init__.py": ""},
)
"""It starts ten times faster than pytest."""
