"""Changes whole tokens as well as bytes: bytes alone rarely turn one valid expression or document into another."""

import random
import re

import atheris

_TOKEN = re.compile(rb'"[^"\n]*"|[\w.-]+\(|[\w.-]+|\s+|.', re.DOTALL)
_EDGES = (b"null", b"true", b'""', b"[]", b"{}", b"[[]]", b"-1", b"0", b"0.5", b"1e999", b"18446744073709551616")


def mutator(seeds):
    tokens = sorted({token for seed in seeds for token in _TOKEN.findall(seed)})
    calls = [token for token in tokens if token.endswith(b"(")] or tokens

    def mutate(data, longest, seed):
        chance = random.Random(seed)
        parts = _TOKEN.findall(data)
        if not parts or chance.random() < 0.4:
            return atheris.Mutate(data, longest)
        at = chance.randrange(len(parts))
        if parts[at].endswith(b"("):
            parts[at] = chance.choice(calls)
        else:
            parts[at] = chance.choice(chance.choice((tokens, _EDGES, seeds, parts)))
        return b"".join(parts)[:longest]

    return mutate
