"""Parses quoted strings, heredocs and template files.

A template is first read as a flat list of pieces, because strip markers and heredoc indentation act on neighbours
whatever directive they are in. The pieces are then folded into a tree.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import accumulate

from berm.diagnostics import BermError, Span, error
from berm.hcl.ast import Conditional, Expression, For, Interpolation, Literal, Node, Template, TemplateFor
from berm.hcl.cursor import Cursor
from berm.hcl.literals import normalized, unescaped, without_template_escapes
from berm.hcl.quoting import is_identifier
from berm.hcl.scanner import closes_heredoc, heredoc_marker, line_text_matcher, match_quoted_text

# Unicode's White_Space. `str.strip()` alone would also take the separators U+001C to U+001F.
_SPACES = (
    " \t\n\v\f\r\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_NESTING = {"if": 1, "for": 1, "else": 0, "endif": -1, "endfor": -1}


class _Text(Node):
    """Literal text, never more than one line: a strip marker reaches no further than that."""

    value: str


class _Directive(Node):
    keyword: str
    subject: Expression | None = None
    """The condition of an `if`, or the collection of a `for`."""
    key_name: str | None = None
    value_name: str = ""


class TemplateParser(Cursor, ABC):
    __slots__ = ()

    @abstractmethod
    def expression(self) -> Expression: ...

    @abstractmethod
    def loop_header(self) -> tuple[str | None, str, Expression]:
        """Parse `key, value in collection`."""

    def quoted(self) -> Expression:
        """Parse the string that the current token opens."""
        source, text, start, position = self.source, self.text, self.start, self.end
        pieces: list[Node] = []
        strip = False
        while True:
            end = match_quoted_text(text, position).end()
            if end > position:
                value = unescaped(source, position, end)
                pieces.append(_Text(source, position, end, value.lstrip(_SPACES) if strip else value))
            if text.startswith('"', end):
                break
            if not text.startswith(("${", "%{"), end):
                raise error(
                    "Unterminated template string" if end == len(text) else "Invalid multi-line string",
                    'A quoted string must end with " on the line where it starts. For a line break write \\n, '
                    "or use a heredoc (<<EOT).",
                    Span(source, start, end),
                )
            strip = self._sequence(end, pieces)
            position = self.end
        node = self._fold(pieces, start, end + 1)
        self.end = end + 1
        self.advance()
        return node

    def heredoc(self) -> Expression:
        start = self.start
        opening = self.text[start : self.end]
        marker = heredoc_marker(opening)
        span = Span(self.source, start, start + len(opening.rstrip()))
        if not is_identifier(marker):
            raise error("Invalid heredoc marker", "The marker must be an identifier, such as EOT.", span)
        pieces, closed = self._lines(self.end, marker)
        if not closed:
            raise error(
                "Unterminated template string",
                f"This heredoc is never closed. End it with {marker} alone on a line, followed by a line break.",
                span,
            )
        if opening[2] == "-":
            _remove_indentation(pieces)
        node = self._fold(pieces, start, self.end)
        self.advance()
        return node

    def whole_template(self) -> Expression:
        return self._fold(self._lines(0, None)[0], 0, len(self.text))

    def _lines(self, position: int, marker: str | None) -> tuple[list[Node], bool]:
        """The pieces up to the marker or the end of the file, and whether the marker was found."""
        text, match_line = self.text, line_text_matcher()
        pieces: list[Node] = []
        strip = False
        while position < len(text):
            end = match_line(text, position).end()
            if end == position:
                if text[position] != "\r":
                    strip = self._sequence(position, pieces)
                    position = self.end
                    continue
                # A carriage return with no line feed is an error in a heredoc, but text in a template file.
                if marker:
                    raise self.invalid_character(position)
                end += 1
            value = text[position:end]
            if marker and closes_heredoc(text, position, end, marker):
                self.end = position + len(value.rstrip("\r\n"))
                return pieces, True
            value = without_template_escapes(value)
            pieces.append(_Text(self.source, position, end, value.lstrip(_SPACES) if strip else value))
            position, strip = end, False
        return pieces, False

    def _sequence(self, start: int, pieces: list[Node]) -> bool:
        """Add the `${...}` or `%{...}` at `start`, stopping on its brace. True if it strips the text after it."""
        self.end = start + 2
        if self.text.startswith("~", self.end):
            self.end += 1
            if pieces and type(previous := pieces[-1]) is _Text:
                previous.value = previous.value.rstrip(_SPACES)
        outer = self.open_bracket()
        piece = self.expression() if self.text[start] == "$" else self._directive(start)
        if self.kind != "}" and self.kind != "~}":
            if self.kind in ('"', "string", "end"):
                opening = Span(self.source, start, start + 2)
                raise error(
                    "Unclosed template interpolation sequence", f'This "{opening.text}" needs a closing "}}".', opening
                )
            raise self.unexpected(
                "Extra characters after interpolation expression",
                'Expected "}" here. If this text is meant for another program, write "$${" or "%%{" to keep it as is.',
            )
        if type(piece) is _Directive:
            piece.end = self.end
        pieces.append(piece)
        self.skips_newlines = outer
        return self.kind == "~}"

    def _directive(self, start: int) -> _Directive:
        summary = "Invalid template control keyword"
        detail = 'After "%{" comes if, else, endif, for or endfor. To write "%{" as plain text, write "%%{".'
        span = self.span()
        keyword = self.identifier(summary, detail)
        if keyword == "if":
            return _Directive(self.source, start, start, keyword, self.expression())
        if keyword == "for":
            key_name, value_name, collection = self.loop_header()
            return _Directive(self.source, start, start, keyword, collection, key_name, value_name)
        if keyword in _NESTING:
            return _Directive(self.source, start, start, keyword)
        raise error(summary, detail, span)

    def _fold(self, pieces: list[Node], start: int, end: int) -> Expression:
        if len(pieces) == 1 and isinstance(pieces[0], Expression):
            return Interpolation(self.source, start, end, pieces[0])
        steps = [_NESTING[piece.keyword] for piece in pieces if type(piece) is _Directive]
        if steps:
            # A directive puts up to three nodes above the expressions inside it, which are already parsed.
            self.lengthen(3 * max(accumulate(steps, initial=0)))
        pieces.reverse()
        node, stray = self._branch(pieces, start)
        if stray:
            raise _unexpected_directive(stray, "No directive that it could belong to is open here. Remove it.")
        node.end = end
        return node

    def _branch(self, pending: list[Node], start: int) -> tuple[Expression, _Directive | None]:
        """Take pieces, from the end of `pending`, up to and including a directive that ends a branch."""
        parts: list[Expression] = []
        closer = None
        has_expressions = False
        while pending and closer is None:
            piece = pending.pop()
            if type(piece) is _Text:
                values, end = [piece.value], piece.end
                while pending and type(following := pending[-1]) is _Text:
                    values.append(following.value)
                    end = pending.pop().end
                parts.append(Literal(self.source, piece.start, end, normalized("".join(values))))
            elif isinstance(piece, Expression):
                parts.append(piece)
                has_expressions = True
            elif type(piece) is _Directive:
                if piece.subject is None:
                    closer = piece
                else:
                    parts.append(self._control(piece, piece.subject, pending))
                    has_expressions = True
        end = closer.start if closer else start
        if has_expressions:
            return Template(self.source, start, end, parts), closer
        value = parts[0].value if parts and type(parts[0]) is Literal else ""
        return Literal(self.source, start, end, value), closer

    def _control(self, opener: _Directive, subject: Expression, pending: list[Node]) -> Expression:
        self.descend()
        body, closer = self._branch(pending, opener.end)
        otherwise: Expression = Literal(self.source, body.end, body.end, "")
        if opener.keyword == "if" and closer and closer.keyword == "else":
            otherwise, closer = self._branch(pending, closer.end)
        expected = f"end{opener.keyword}"
        if closer is None:
            raise error(
                "Unexpected end of template", f"This directive needs a matching %{{ {expected} }}.", opener.span
            )
        if closer.keyword != expected:
            raise _unexpected_directive(
                closer, f"The {opener.keyword} directive on line {opener.span.line} needs %{{ {expected} }} first."
            )
        self.depth -= 1
        source, start, end = self.source, opener.start, closer.end
        if opener.keyword == "if":
            return Conditional(source, start, end, subject, body, otherwise)
        loop = For(source, start, end, opener.key_name, opener.value_name, subject, None, body, None)
        return TemplateFor(source, start, end, loop)


def _unexpected_directive(directive: _Directive, detail: str) -> BermError:
    return error(f"Unexpected {directive.keyword} directive", detail, directive.span)


def _remove_indentation(pieces: list[Node]) -> None:
    """Apply `<<-`. As in HCL, blank lines are left alone, and so is a line whose start a strip marker has joined on."""
    lines: list[_Text] = []
    starts_line = True
    for piece in pieces:
        if type(piece) is not _Text:
            if starts_line:
                return
            continue
        ends_line = piece.value.endswith("\n")
        if starts_line and (not ends_line or piece.value.strip(_SPACES)):
            lines.append(piece)
        starts_line = ends_line
    indentation = min((len(line.value) - len(line.value.lstrip(_SPACES)) for line in lines), default=0)
    for line in lines:
        line.value = line.value[indentation:]
