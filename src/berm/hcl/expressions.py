"""Parses expressions. Each method starts on its construct's first token and stops on the token after it."""

from __future__ import annotations

from berm.hcl.ast import (
    Binary,
    Call,
    Conditional,
    Expression,
    For,
    GetAttr,
    Index,
    Literal,
    ObjectConstructor,
    Parenthesized,
    Splat,
    SplatItem,
    TupleConstructor,
    Unary,
    Variable,
)
from berm.hcl.cursor import MAX_CHAIN
from berm.hcl.literals import KEYWORDS, normalized, number
from berm.hcl.scanner import END, HEREDOC, NAME, NEWLINE, NUMBER, STRING
from berm.hcl.templates import TemplateParser

_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}
_INVALID_FOR = "Invalid 'for' expression"


class ExpressionParser(TemplateParser):
    __slots__ = ()

    def expression(self) -> Expression:
        outer_height = self.height
        self.height = 0
        self.descend()
        node = self._operand()
        if self.kind in _PRECEDENCE:
            node = self._operations(node)
        if self.kind == "?":
            node = self._conditional(node)
        self.depth -= 1
        if outer_height > self.height:
            self.height = outer_height
        return node

    def reference(self, start: int, word: str) -> Expression:
        """The tree for a `NAME` token."""
        source = self.source
        root, *steps = word.split(".")
        end = start + len(root)
        node = Literal(source, start, end, KEYWORDS[root]) if root in KEYWORDS else Variable(source, start, end, root)
        return self._attributes(node, end, steps) if steps else node

    def _attributes(self, node: Expression, end: int, steps: list[str]) -> Expression:
        self.lengthen(len(steps))
        source, start = self.source, node.start
        for step in steps:
            end += len(step) + 1
            node = GetAttr(source, start, end, node, step)
        return node

    def _conditional(self, node: Expression) -> Expression:
        # A loop, so that a long `a ? x : b ? y : ...` does not count as nesting.
        cases: list[tuple[Expression, Expression]] = []
        while self.kind == "?" and len(cases) <= MAX_CHAIN:
            self.advance()
            cases.append((node, self.expression()))
            if self.kind != ":":
                raise self.unexpected(
                    "Missing false expression in conditional",
                    'Expected ":" and the value for a false condition. To use several lines, add parentheses.',
                )
            self.advance()
            node = self._operations(self._operand())
        self.lengthen(len(cases))
        for condition, if_true in reversed(cases):
            node = Conditional(self.source, condition.start, node.end, condition, if_true, node)
        return node

    def _operations(self, node: Expression) -> Expression:
        waiting: list[tuple[Expression, str, int]] = []
        while True:
            level = _PRECEDENCE.get(self.kind, 0)
            while waiting and waiting[-1][2] >= level:
                left, operator, _ = waiting.pop()
                node = Binary(self.source, left.start, node.end, operator, left, node)
            if not level:
                return node
            waiting.append((node, self.kind, level))
            self.lengthen(1)
            self.advance()
            node = self._operand()

    def _operand(self) -> Expression:
        kind, start, end = self.kind, self.start, self.end
        node: Expression
        if kind == NAME:
            word = self.word()
            self.advance()
            if (self.kind == "(" or self.kind == "::") and "." not in word:
                node = self._call(start, word)
            else:
                node = self.reference(start, word)
        elif kind == STRING:
            node = Literal(self.source, start, end, normalized(self.text[start + 1 : end - 1]))
            self.advance()
        elif kind == NUMBER:
            node = self._number()
        elif kind == '"':
            node = self.quoted()
        elif kind == "[":
            node = self._tuple()
        elif kind == "{":
            node = self._object()
        elif kind == "(":
            node = self._parenthesized()
        elif kind == HEREDOC:
            node = self.heredoc()
        elif kind == "!" or kind == "-":
            self.descend()
            self.advance()
            node = self._operand()
            self.depth -= 1
            return Unary(self.source, start, node.end, kind, node)
        elif kind == END:
            raise self.unexpected("Missing expression", "Expected a value here, but the text ends.")
        elif self.text.startswith("<<", start):
            raise self.unexpected("Invalid expression", "A heredoc starts like <<EOT, with not even a space after it.")
        else:
            hint = " To continue an expression on the next line, put it in parentheses." if kind == NEWLINE else ""
            raise self.unexpected("Invalid expression", f"Expected a value here.{hint}")
        return self._traversals(node) if self.kind == "." or self.kind == "[" else node

    def _number(self) -> Literal:
        node = Literal(self.source, self.start, self.end, number(self.source, self.start, self.end))
        self.advance()
        return node

    def _parenthesized(self) -> Expression:
        start = self.start
        outer = self.open_bracket()
        inner = self.expression()
        if self.kind != ")":
            raise self.unclosed(start, "parentheses", "Unbalanced parentheses", 'Expected ")" here.')
        return Parenthesized(self.source, start, self.close_bracket(outer), inner)

    def _traversals(self, node: Expression) -> Expression:
        while True:
            opening = self.start
            if self.kind == ".":
                self.advance()
                node = self._attribute_splat(node, opening) if self.kind == "*" else self._step(node)
            elif self.kind == "[":
                self.advance()
                node = self._full_splat(node, opening) if self.kind == "*" else self._index(node, opening)
            else:
                return node

    def _step(self, node: Expression) -> Expression:
        """Parse what follows a dot."""
        if self.kind == NAME:
            node = self._attributes(node, self.start - 1, self.word().split("."))
            self.advance()
            return node
        if self.kind != NUMBER:
            raise self.unexpected("Invalid attribute name", "Expected the name of an attribute after the dot.")
        if "." in self.text[self.start : self.end]:
            raise self.unexpected(
                "Invalid legacy index syntax", "Two indexes in a row read as one number. Use brackets, like [0][1]."
            )
        self.lengthen(1)
        key = self._number()
        return Index(self.source, node.start, key.end, node, key)

    def _index(self, node: Expression, opening: int) -> Expression:
        outer = self.skips_newlines
        self.skips_newlines = True
        if self.kind == NEWLINE:
            self.advance()
        key = self.expression()
        if self.kind != "]":
            raise self.unclosed(opening, "index", "Missing close bracket on index", 'Expected "]" after the key.')
        self.lengthen(1)
        return Index(self.source, node.start, self.close_bracket(outer), node, key)

    def _attribute_splat(self, node: Expression, opening: int) -> Expression:
        each: Expression = SplatItem(self.source, opening, self.end)
        self.advance()
        while self.kind == ".":
            self.advance()
            if self.kind == "*":
                raise self.unexpected("Nested splat expression not allowed", 'Write "[*]" for each splat, not ".*".')
            each = self._step(each)
        self.lengthen(1)
        return Splat(self.source, node.start, each.end, node, each)

    def _full_splat(self, node: Expression, opening: int) -> Expression:
        self.advance()
        if self.kind != "]":
            raise self.unexpected("Missing close bracket on splat index", 'Expected "]" after "[*".')
        item = SplatItem(self.source, opening, self.end)
        self.descend()
        self.advance()
        each = self._traversals(item)
        self.depth -= 1
        return Splat(self.source, node.start, each.end, node, each)

    def _call(self, start: int, name: str) -> Expression:
        names = [name]
        while self.kind == "::":
            self.advance()
            names.append(self.identifier("Missing function name", 'Expected a name after "::".'))
        if self.kind != "(":
            raise self.unexpected("Missing open parenthesis", 'A name with "::" is a function, so "(" must follow it.')
        opening = self.start
        outer = self.open_bracket()
        arguments = self._items(")")
        expand_final = self.kind == "..."
        if expand_final:
            self.advance()
            if self.kind != ")":
                raise self.unexpected("Missing closing parenthesis", 'Only the last argument can be followed by "...".')
        elif self.kind != ")":
            raise self.unclosed(opening, "function call", "Missing argument separator", 'Expected "," or ")" here.')
        return Call(self.source, start, self.close_bracket(outer), "::".join(names), arguments, expand_final)

    def _items(self, closer: str) -> list[Expression]:
        items = []
        while self.kind != closer and self.kind != END:
            items.append(self.expression())
            if self.kind != ",":
                break
            self.advance()
        return items

    def _tuple(self) -> Expression:
        start = self.start
        outer = self.open_bracket()
        if self.at_keyword("for"):
            return self._for(start, "]", outer)
        items = self._items("]")
        if self.kind != "]":
            raise self.unclosed(
                start, "tuple constructor expression", "Missing item separator", 'Expected "," or "]" here.'
            )
        return TupleConstructor(self.source, start, self.close_bracket(outer), items)

    def _object(self) -> Expression:
        start = self.start
        outer = self.open_bracket()
        if self.at_keyword("for"):
            return self._for(start, "}", outer)
        self.skips_newlines = False
        items = []
        while self.kind != "}" and self.kind != END:
            key = self._key()
            if self.kind != "=" and self.kind != ":":
                raise self.unclosed(
                    start,
                    "object constructor expression",
                    "Missing key/value separator",
                    'Expected "=" and a value after the key. A key with spaces or punctuation needs quotes.',
                )
            self.advance()
            items.append((key, self.expression()))
            if self.kind != NEWLINE and self.kind != ",":
                break
            self.advance()
            if self.kind == NEWLINE:
                self.advance()
        if self.kind != "}":
            raise self.unclosed(
                start,
                "object constructor expression",
                "Missing attribute separator",
                'Expected a new line, "," or "}" here.',
            )
        return ObjectConstructor(self.source, start, self.close_bracket(outer), items)

    def _key(self) -> Expression:
        starts_with_name = self.kind == NAME
        key = self.expression()
        if starts_with_name and type(key) in (Variable, Literal):
            return Literal(self.source, key.start, key.end, normalized(self.text[key.start : key.end]))
        return key

    def loop_header(self) -> tuple[str | None, str, Expression]:
        key_name = None
        value_name = self.identifier(_INVALID_FOR, 'Expected a variable name after "for".')
        if self.kind == ",":
            self.advance()
            key_name, value_name = value_name, self.identifier(_INVALID_FOR, "Expected a second name after the comma.")
        if not self.at_keyword("in"):
            raise self.unexpected(_INVALID_FOR, 'Expected "in" and a collection after the variable names.')
        self.skip_keyword()
        return key_name, value_name, self.expression()

    def _for(self, start: int, closer: str, outer: bool) -> Expression:
        self.skip_keyword()
        key_name, value_name, collection = self.loop_header()
        if self.kind != ":":
            raise self.unexpected(_INVALID_FOR, 'Expected ":" after the collection.')
        self.advance()
        key = condition = None
        value = self.expression()
        grouped = False
        if closer == "}":
            if self.kind != "=>":
                raise self.unexpected(_INVALID_FOR, 'To build an object, write "key => value". For a list, use [ ].')
            self.advance()
            key, value = value, self.expression()
            if grouped := self.kind == "...":
                self.advance()
        elif self.kind == "=>" or self.kind == "...":
            raise self.unexpected(_INVALID_FOR, f'"{self.kind}" is for building an object. Use {{ }} in place of [ ].')
        if self.at_keyword("if"):
            self.skip_keyword()
            condition = self.expression()
        if self.kind != closer:
            raise self.unclosed(start, "'for' expression", _INVALID_FOR, f'Expected "{closer}" here.')
        end = self.close_bracket(outer)
        return For(self.source, start, end, key_name, value_name, collection, key, value, condition, grouped)
