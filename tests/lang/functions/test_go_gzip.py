import gzip
from base64 import b64encode
from random import Random

from berm.lang.functions.go_gzip import compress
from tests.lang.outcomes import peer_outcomes


def generated_text(random, size):
    alphabet = [chr(code) for code in random.sample([*range(1, 127), *range(0xC0, 0x250)], random.choice([2, 20, 400]))]
    words = ["".join(random.choices(alphabet, k=random.randint(1, 12))) for _ in range(random.choice([5, 80, 5000]))]
    return "".join(random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=size))


def test_the_bytes_are_those_of_opentofu(tofu):
    random = Random(1)
    texts = {
        f"{n}.txt": generated_text(random, size) for n, size in enumerate([1, 3, 10, 40, 300, 2000] * 6 + [22000] * 2)
    }
    tofu.write(texts)
    expected = peer_outcomes(tofu, [f'base64gzip(file("{name}"))' for name in texts])
    for (name, text), outcome in zip(texts.items(), expected, strict=True):
        packed = compress(text.encode())
        assert gzip.decompress(packed) == text.encode()
        assert (f'"{b64encode(packed).decode()}"' == outcome) is True, name
