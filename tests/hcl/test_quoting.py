import random

from berm.hcl.parser import parse_expression
from berm.hcl.quoting import is_identifier, quote
from tests.hcl.trees import source


def test_quote():
    assert quote('é "${a}" %{b} $ \\\n\x00\U000e0001') == r'"é \"$${a}\" %%{b} $ \\\n\u0000\U000e0001"'


def test_quoted_text_reads_back():
    generator = random.Random(1)
    for _ in range(2000):
        text = "".join(generator.choices('$$%%{{}~"\\nu\n\r\t\x7fé😀 ', k=generator.randrange(8)))
        assert parse_expression(source(quote(text))).value == text


def test_is_identifier():
    names = ["a", "_", "a-1", "größe", "", "-a", "1a", "a.b", "a b"]
    assert [name for name in names if is_identifier(name)] == ["a", "_", "a-1", "größe"]
