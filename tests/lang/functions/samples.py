"""The files that the cases read."""

SAMPLES = {
    "a.txt": b"one\r\ntwo\n",
    "bom.txt": b"\xef\xbb\xbfx",
    ".hidden": b"",
    "greeting.tftpl": b"%{ for name in names ~}\nHello, ${name}!\n%{ endfor ~}\n",
    "sub/raw.bin": b"\xff\x00",
    "sub/deep/c.txt": b"c",
}


def write_samples(directory):
    for name, content in SAMPLES.items():
        path = directory / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
