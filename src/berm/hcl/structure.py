"""Parses bodies, arguments and blocks, and finds its feet again after an error.

Most lines of real files have a few simple shapes, which one pattern recognises whole. Any other line is parsed token
by token, and that path alone defines the language and its errors.
"""

from __future__ import annotations

from berm.diagnostics import BermError, Diagnostic, Diagnostics, SourceFile, Span, error
from berm.hcl.ast import Attribute, Block, Expression, Literal, NativeBody
from berm.hcl.bodies import redefinition
from berm.hcl.expressions import ExpressionParser
from berm.hcl.literals import normalized
from berm.hcl.scanner import BLANK_LINES, END, NAME, NEWLINE, PLAIN_TEXT, SEQUENCE_END, STRING, matcher, tokens

MAX_ERRORS = 50

_LINE_END = r"[ \t]*+\r?\n"
_ASCII_NAME = r"[a-zA-Z_][a-zA-Z0-9_-]*+"
_match_line = matcher(
    rf"{BLANK_LINES}(?:({_ASCII_NAME}) *+(?:"
    rf'= *+(?:"({PLAIN_TEXT})"{_LINE_END}'
    rf"|([0-9]{{1,18}}){_LINE_END}"
    rf"|({_ASCII_NAME}(?>(?:\.{_ASCII_NAME})*)){_LINE_END}"
    r"|(?![=>])())"
    rf'|(?:"({PLAIN_TEXT})" *+(?:"({PLAIN_TEXT})" *+)?)?(\{{){_LINE_END}'
    rf")|(\}}){_LINE_END}|())"
)
_STRING, _INTEGER, _REFERENCE, _EXPRESSION, _FIRST_LABEL, _SECOND_LABEL, _OPENING, _CLOSING, _OTHER = range(2, 11)

_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": SEQUENCE_END, "%{": SEQUENCE_END}
_NOT_A_STATEMENT = "Argument or block definition required"


class StructureParser(ExpressionParser):
    __slots__ = ("problems",)

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source)
        self.problems = Diagnostics()

    def file(self) -> NativeBody:
        body = self._body(None)
        self.problems.raise_errors()
        return body

    def _body(self, opening: int | None) -> NativeBody:
        """Parse from `self.end` through the line of the brace that closes `opening`, or to the end of the file."""
        source, text, depth = self.source, self.text, self.depth
        attributes: dict[str, Attribute] = {}
        blocks: list[Block] = []
        position = self.end
        value: Expression
        while True:
            line = _match_line(text, position)
            shape = line.lastindex or 0
            position = line.end()
            try:
                if shape == _STRING:
                    start, end = line.span(_STRING)
                    value = Literal(source, start - 1, end + 1, normalized(line[_STRING]))
                elif shape == _OPENING:
                    name, first, second = line.group(1, _FIRST_LABEL, _SECOND_LABEL)
                    if second is not None:
                        labels, end = [first, second], line.end(_SECOND_LABEL) + 1
                    elif first is not None:
                        labels, end = [first], line.end(_FIRST_LABEL) + 1
                    else:
                        labels, end = [], line.end(1)
                    self.start, self.end = line.start(_OPENING), position
                    blocks.append(Block(source, line.start(1), end, name, labels, self._nested_body(self.start)))
                    position = self.end
                    continue
                elif shape == _CLOSING and opening is not None:
                    self.end = position
                    return NativeBody(source, opening, line.end(_CLOSING), attributes, blocks)
                elif shape == _REFERENCE:
                    self.start, self.end = line.span(_REFERENCE)
                    self.height = 0
                    value = self.reference(self.start, line[_REFERENCE])
                elif shape == _INTEGER:
                    start, end = line.span(_INTEGER)
                    value = Literal(source, start, end, int(line[_INTEGER]))
                elif shape == _EXPRESSION:
                    self.end = position
                    value = self._value()
                    position = self.end
                else:
                    self.end = line.start(shape)
                    self.advance()
                    if self.kind == END or (self.kind == "}" and opening is not None):
                        return NativeBody(source, opening or 0, self._finish_body(opening), attributes, blocks)
                    self._statement(attributes, blocks)
                    position = self.end
                    continue
            except BermError as failure:
                self.depth, self.height, self.skips_newlines = depth, 0, False
                position = self._recover(failure.diagnostics[0], line.start(1 if shape < _CLOSING else shape))
                continue
            name = line[1]
            attribute = Attribute(source, line.start(1), value.end, name, value)
            if attributes.setdefault(name, attribute) is not attribute:
                self._report(redefinition(attributes[name], attribute))

    def _nested_body(self, opening: int) -> NativeBody:
        self.descend()
        body = self._body(opening)
        self.depth -= 1
        return body

    def _finish_body(self, opening: int | None) -> int:
        """Return where the body ends, given that the current token is its brace or the end of the file."""
        end = self.end
        if self.kind == "}":
            self._finish_block()
        elif opening is not None and not self.problems:
            self.problems.error(
                "Unclosed configuration block",
                'This block has no closing "}". The missing brace may belong to something inside it.',
                Span(self.source, opening, opening + 1),
            )
        return end

    def _finish_block(self) -> None:
        self.advance()
        if self.kind != NEWLINE and self.kind != END:
            failure = self.unexpected("Missing newline after block definition", 'Start a new line after the "}".')
            self.end = self._recover(failure.diagnostics[0], self.start)

    def _value(self) -> Expression:
        """Parse the rest of the line after an argument's `=`."""
        self.advance()
        value = self.expression()
        if self.kind == ",":
            raise self.unexpected("Unexpected comma after argument", "Arguments go on separate lines, with no commas.")
        if self.kind != NEWLINE and self.kind != END:
            raise self.unexpected("Missing newline after argument", "The value ends before this. Start a new line.")
        return value

    def _statement(self, attributes: dict[str, Attribute], blocks: list[Block]) -> None:
        start = self.start
        if self.kind in (STRING, '"'):
            raise self.unexpected("Invalid argument name", "The names of arguments and block types take no quotes.")
        if self.kind == "}":
            raise self.unexpected(_NOT_A_STATEMENT, 'This "}" closes nothing. Remove it.')
        name = self.identifier(_NOT_A_STATEMENT, 'Expected an argument ("name = value") or a block ("type { ... }").')
        if self.kind == "=":
            value = self._value()
            attribute = Attribute(self.source, start, value.end, name, value)
            if attributes.setdefault(name, attribute) is not attribute:
                self._report(redefinition(attributes[name], attribute))
        elif self.kind in (NAME, STRING, '"', "{"):
            blocks.append(self._block(start, name))
        else:
            raise self.unexpected(
                _NOT_A_STATEMENT, f'After "{name}", write "=" to set an argument or "{{" for a block.'
            )

    def _block(self, start: int, name: str) -> Block:
        labels = []
        end = start + len(name)
        while self.kind != "{":
            label, end = self._label()
            labels.append(label)
        opening = self.start
        self.advance()
        if self.kind in (NEWLINE, END, "}"):
            self.end = self.start
            body = self._nested_body(opening)
        else:
            body = self._single_line_body(opening)
        return Block(self.source, start, end, name, labels, body)

    def _label(self) -> tuple[str, int]:
        start, end = self.start, self.end
        if self.kind == STRING:
            self.advance()
            return self.text[start + 1 : end - 1], end
        if self.kind == '"':
            label = self.quoted()
            if type(label) is not Literal:
                raise error("Invalid string literal", 'A label is fixed text: it cannot use "${" or "%{".', label.span)
            return str(label.value), label.end
        name = self.identifier(
            "Invalid block definition",
            'Expected a label, or "{" on the same line as the block\'s type. An argument needs "=" after its name.',
        )
        return name, start + len(name)

    def _single_line_body(self, opening: int) -> NativeBody:
        summary = "Invalid single-argument block definition"
        detail = 'A block on one line holds one "name = value" and then "}". Otherwise start a new line after "{".'
        start = self.start
        name = self.identifier(summary, detail)
        if self.kind != "=":
            raise self.unexpected(summary, detail)
        self.advance()
        value = self.expression()
        if self.kind != "}":
            raise self.unexpected(summary, detail)
        attribute = Attribute(self.source, start, value.end, name, value)
        return NativeBody(self.source, opening, self._finish_body(opening), {name: attribute}, [])

    def _report(self, problem: Diagnostic) -> None:
        if len(self.problems) < MAX_ERRORS:
            self.problems.append(problem)

    def _recover(self, problem: Diagnostic, start: int) -> int:
        """Record the problem in the statement at `start`, and return where the next statement begins."""
        # After an error, a spare brace is most likely the partner of one that was skipped.
        if not (self.problems and self.text.startswith("}", start)):
            self._report(problem)
        # An open interpolation turns the rest of the file inside out, and past a limit the refusal must be quick.
        if len(self.problems) == MAX_ERRORS or problem.summary.startswith(("Unclosed", "Nesting", "Expression too")):
            return len(self.text)
        return _statement_end(self.text, start)


def _statement_end(text: str, start: int) -> int:
    """The first line ending outside all brackets, or the brace that closes the body around the statement."""
    expected: list[str] = []
    open_counts = dict.fromkeys(_CLOSERS.values(), 0)
    for kind, token_start, token_end in tokens(text, start):
        if kind in _CLOSERS:
            expected.append(_CLOSERS[kind])
            open_counts[expected[-1]] += 1
        elif open_counts.get(kind):
            closed = None
            while closed != kind:
                closed = expected.pop()
                open_counts[closed] -= 1
        elif kind == NEWLINE and not expected:
            return token_end
        elif kind == "}" and token_start > start:
            return token_start
    return len(text)
