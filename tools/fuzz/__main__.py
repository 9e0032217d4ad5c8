"""Fuzzes one reader. Each fault is printed with a small input that shows it, and the run goes on."""

import argparse
import os
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

import atheris

_REACHING_OUT = frozenset({"socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen", "os.system"})


def main():
    with atheris.instrument_imports(include=["berm"]):
        from tools.fuzz.findings import HANG_SECONDS, Findings
        from tools.fuzz.mutation import mutator
        from tools.fuzz.seeds import LONGEST
        from tools.fuzz.targets import TARGETS

        parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
        parser.add_argument("target", choices=TARGETS)
        parser.add_argument("--seconds", type=float, default=60, help="of CPU time (default: 60)")
        parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "berm-fuzz"), help="a folder")
        options = parser.parse_args()
        target, folder = TARGETS[options.target], options.keep / options.target
        corpus = folder / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        seeds = target.seeds()
        for seed in seeds:
            (corpus / sha256(seed).hexdigest()).write_bytes(seed)
        sys.addaudithook(_stay_inside)
        sys.setrecursionlimit(10_000)  # As the command line does.
        findings, runs, end = Findings(target, folder), 0, time.process_time() + options.seconds

        def run(data):
            nonlocal runs
            runs += 1
            findings.run(data)
            if time.process_time() > end:
                print(f"{options.target}: {runs} inputs, {len(findings.faults)} findings", flush=True)
                os._exit(bool(findings.faults))

        # libFuzzer's own limits end the run: they are for a hang inside C code, and for memory.
        longest = max(LONGEST, *map(len, seeds))
        flags = [f"-max_len={longest}", f"-timeout={HANG_SECONDS * 12}", "-rss_limit_mb=2048", "-verbosity=0"]
        flags.append(f"-artifact_prefix={folder}/")
        atheris.Setup([sys.argv[0], str(corpus), *flags], run, custom_mutator=mutator(seeds))
        atheris.Fuzz()


def _stay_inside(event, _):
    if event in _REACHING_OUT:
        raise AssertionError(f"a reader tried {event}")


main()
