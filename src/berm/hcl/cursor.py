"""The parser's place in a file: the current token, the limits, and the errors for a token that does not belong."""

from __future__ import annotations

from berm.diagnostics import BermError, SourceFile, Span, error
from berm.hcl.literals import MAX_NESTING, too_deep
from berm.hcl.quoting import is_identifier
from berm.hcl.scanner import END, INVALID, KINDS, NAME, NEWLINE, match_token

MAX_CHAIN = 1500
"""How tall operators and traversal steps may make an expression's tree. Whatever walks the tree recurses this deep."""

_ADVICE = {
    "'": 'Strings take double quotes (").',
    "`": 'Strings take double quotes ("), or a heredoc (<<EOT) for several lines.',
    "“": 'Replace curly quotes with straight ones (").',
    "”": 'Replace curly quotes with straight ones (").',
    ";": "Put each argument on a line of its own, and commas between the items of a collection.",
    "&": 'There are no bitwise operators. For "and", write &&.',
    "|": 'There are no bitwise operators. For "or", write ||.',
    "\r": "This carriage return has no line feed after it. Save the file with LF or CRLF line endings.",
    "$": 'Outside a quoted string, write an expression without "${" and "}".',
}


class Cursor:
    __slots__ = ("depth", "end", "height", "kind", "skips_newlines", "source", "start", "text")

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.text = source.text
        self.kind = NEWLINE
        self.start = self.end = 0
        self.skips_newlines = False
        self.depth = 0
        self.height = 0
        """An upper bound on the height of the current expression's tree so far."""

    def advance(self) -> None:
        found = match_token(self.text, self.end)
        group = found.lastindex or 0
        if group == 2 and self.skips_newlines:
            found = match_token(self.text, found.end())
            group = found.lastindex or 0
        self.start, self.end = found.span(group)
        self.kind = KINDS[group] or found[group]

    def open_bracket(self) -> bool:
        """Step inside brackets, where newlines mean nothing. The result is for `close_bracket`."""
        outer = self.skips_newlines
        self.skips_newlines = True
        self.advance()
        return outer

    def close_bracket(self, outer: bool) -> int:
        """Step past the closing bracket and return where it ends."""
        end = self.end
        self.skips_newlines = outer
        self.advance()
        return end

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise too_deep(Span(self.source, self.start, min(self.start + 1, self.end)))

    def lengthen(self, links: int) -> None:
        self.height += links
        if self.height > MAX_CHAIN:
            raise error(
                "Expression too long",
                f"An expression can chain {MAX_CHAIN} operators and attribute or index steps. Split it into parts.",
                self.span(),
            )

    def span(self) -> Span:
        return Span(self.source, self.start, self.start if self.kind == NEWLINE else self.end)

    def word(self) -> str:
        """The text of the current `NAME` token."""
        word = self.text[self.start : self.end]
        if not word.isascii():
            self._check_characters(word)
        return word

    def at_keyword(self, keyword: str) -> bool:
        return self.kind == NAME and self.text[self.start : self.end].partition(".")[0] == keyword

    def identifier(self, summary: str, detail: str) -> str:
        """Take one identifier, leaving any attribute steps after it."""
        if self.kind != NAME:
            raise self.unexpected(summary, detail)
        name = self.word().partition(".")[0]
        self.end = self.start + len(name)
        self.advance()
        return name

    def skip_keyword(self) -> None:
        self.identifier("", "")

    def unexpected(self, summary: str, detail: str) -> BermError:
        """The error for the current token: the one given, unless the token is wrong wherever it stands."""
        if self.kind != INVALID:
            return error(summary, detail, self.span())
        if self.text.startswith("/*", self.start):
            opening = Span(self.source, self.start, self.start + 2)
            return error("Unterminated comment", 'This comment is never closed. End it with "*/".', opening)
        return self.invalid_character(self.start)

    def unclosed(self, opening: int, what: str, summary: str, detail: str) -> BermError:
        """Like `unexpected`, but at the end of the file it blames the bracket at `opening`."""
        if self.kind != END:
            return self.unexpected(summary, detail)
        bracket = Span(self.source, opening, opening + 1)
        return error(f"Unterminated {what}", f'This "{bracket.text}" is never closed. Add its partner.', bracket)

    def invalid_character(self, position: int) -> BermError:
        character = self.text[position]
        advice = _ADVICE.get(character, f"The character U+{ord(character):04X} cannot be used here. Remove it.")
        return error("Invalid character", advice, Span(self.source, position, position + 1))

    def _check_characters(self, word: str) -> None:
        first = True
        for offset, character in enumerate(word):
            if character != "." and not is_identifier(character if first else "_" + character):
                raise self.invalid_character(self.start + offset)
            first = character == "."
