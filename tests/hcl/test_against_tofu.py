"""Seeded damage to a file that uses all of the syntax: Berm and OpenTofu must refuse and format the same files."""

import random
import re

from berm.diagnostics import BermError
from berm.hcl.format import format_source
from tests.hcl.trees import source

STATEMENTS = [
    'name = "web-${var.stage}-$${literal}\\n" # note\nsize = -1.5e3\n',
    "ids = [for key, item in var.items : item.id if !item.hidden && key != 0]\n",
    "groups = {\n  for item in a[*].b.0 : item.kind => item...\n}\n",
    'tags = merge(a.*.b, {\n  one = 1, "two" : 2\n  (three) = x ? y : z\n}, rest...)\n',
    "script = <<-EOT\n  %{for line in lines~}\n  echo ${line}\n  %{endfor}\nEOT\nnext = p::f(2 * (3 - 4))\n",
    "outer {\n  inner { enabled = true }\n\n  /* note */\n  empty {}\n}\n",
]
FRAGMENTS = [
    *'{}[]()"\n\t ,.=:?*-!~\\#0é',
    "",
    "",
    "${",
    "%{",
    "/* c */",
    "// c\n",
    "...",
    "=>",
    "\r\n",
    " for ",
    "   ",
]


def damaged(generator):
    text = "".join(generator.sample(STATEMENTS, 2))
    position = generator.randrange(len(text))
    return text[:position] + generator.choice(FRAGMENTS) + text[position + generator.randrange(2) :]


def formatted(text):
    try:
        return format_source(source(text))
    except BermError:
        return None


def test_damaged_files(tofu):
    generator = random.Random(1)
    files = {f"case{index}.tf": damaged(generator) for index in range(600)}
    tofu.write(files)
    refused = set(re.findall(r"on (case\d+\.tf) line", tofu("fmt", "-no-color", status=2).stderr))
    assert 100 < len(refused) < 500
    for name, text in files.items():
        expected = None if name in refused else (tofu.directory / name).read_bytes().decode()
        assert formatted(text) == expected, text
