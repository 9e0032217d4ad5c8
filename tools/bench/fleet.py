"""Time `berm search` on a fleet, cold and repeated, against only parsing the same files with python-hcl2."""

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import count, cycle
from pathlib import Path

QUERY = ("aws_lb_listener", "-where", 'ssl_policy != "ELBSecurityPolicy-TLS13-1-2-2021-06"')
PEER = """\
import sys, time, hcl2
hcl2.loads("a = 1\\n")
wall, cpu = time.perf_counter(), time.process_time()
for name in sys.stdin.read().splitlines():
    try:
        hcl2.loads(open(name, encoding="utf-8").read())
    except Exception:
        pass
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
VARIABLE = """\
variable "NAME_N" {
  description = "Setting N of the NAME service, which callers may override"
  type        = string
  default     = "NAME-value-N"
}
"""
RESOURCES = """\
# Storage and ingress for part N of NAME.
resource "aws_s3_bucket" "NAME_N" {
  bucket = "${var.NAME_N}-data"
  tags   = merge(local.tags, { Part = "NAME-N" })
}

resource "aws_lb_listener" "NAME_N" {
  load_balancer_arn = aws_lb.main.arn
  port              = 44N
  protocol          = "HTTPS"
  ssl_policy        = var.NAME_N == "" ? null : "ELBSecurityPolicy-2016-08"

  default_action {
    type             = "forward"
    target_group_arn = "arn:aws:elasticloadbalancing:eu-west-1:111111111111:targetgroup/${var.NAME_N}"
  }
}

resource "aws_iam_role" "NAME_N" {
  count = 2
  name  = format("%s-%d", var.NAME_N, count.index)
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Resource = aws_s3_bucket.NAME_N.arn }]
  })
}
"""
OUTPUT = 'output "NAME_N" {\n  description = "The bucket of part N"\n  value       = aws_s3_bucket.NAME_N.arn\n}\n'
SHARED = 'locals {\n  tags = { Team = "NAME" }\n}\n\nresource "aws_lb" "main" {\n  name = "NAME"\n}\n'


def generate(fleet, files):
    """Repositories of a root and the module that it calls, with no two files alike."""
    for number in range(-(-files // 8)):
        for folder, name in (("live", f"root{number}"), ("modules/service", f"part{number}")):
            call = f'module "service" {{\n  source = "../modules/service"\n  part{number}_1 = "given"\n}}\n'
            texts = {"shared.tf": SHARED + (call if folder == "live" else "")}
            for file, text, repeats in (("main", RESOURCES, 5), ("variables", VARIABLE, 20), ("outputs", OUTPUT, 5)):
                texts[f"{file}.tf"] = "\n".join(_numbered(text, part) for part in range(repeats))
            directory = fleet / f"repository{number}" / folder
            directory.mkdir(parents=True)
            for file, text in texts.items():
                (directory / file).write_text(text.replace("NAME", name))


def _numbered(text, part):
    for before in ("_", "-", " ", "44"):
        text = text.replace("NAME", "\0").replace(f"{before}N", f"{before}{part}").replace("\0", "NAME")
    return text


def replicate(fleet, files, repositories):
    """Whole copies of the repositories' Terraform files, in turn, until there are enough."""
    listings = [(each, [path for path in each.rglob("*.tf") if path.is_file()]) for each in repositories]
    for number, (repository, paths) in zip(count(), cycle([each for each in listings if each[1]])):
        for path in paths:
            copy = fleet / f"{repository.name}-{number}" / path.relative_to(repository)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        if (files := files - len(paths)) <= 0:
            return


def time_search(fleet, cache):
    """Wall and CPU seconds, the workers' included."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "berm", "search", *QUERY, fleet]
    subprocess.run(command, env=os.environ | {"BERM_CACHE_DIR": str(cache)}, capture_output=True, check=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_peer(python, paths, sample_size):
    """Scaled by bytes from a sample."""
    sample = random.Random(0).sample(paths, min(sample_size, len(paths)))
    names = "\n".join(map(str, sample))
    output = subprocess.run([python, "-c", PEER], input=names, capture_output=True, text=True, check=True).stdout
    return [float(seconds) * _size(paths) / _size(sample) for seconds in output.split()]


def _size(paths):
    return sum(path.stat().st_size for path in paths)


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.bench.fleet", description=__doc__)
    parser.add_argument("--files", type=int, default=10_000, help="default: 10000")
    parser.add_argument(
        "--copies-of", nargs="+", type=Path, metavar="DIR", help="real repositories (default: generate)"
    )
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has python-hcl2")
    parser.add_argument("--sample", type=int, default=300, help="files for the peer to parse (default: 300)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="berm-fleet-") as scratch:
        fleet, cache = Path(scratch, "fleet"), Path(scratch, "cache")
        if options.copies_of:
            replicate(fleet, options.files, options.copies_of)
        else:
            generate(fleet, options.files)
        paths = sorted(fleet.rglob("*.tf"))
        rows = {"berm search, cold": time_search(fleet, cache), "berm search, repeated": time_search(fleet, cache)}
        if options.peer:
            rows[f"python-hcl2, scaled from {options.sample} files"] = time_peer(options.peer, paths, options.sample)
        print(f"{len(paths):,} files, {_size(paths) / 1e6:.1f} MB, load average {os.getloadavg()[0]:.1f}\n")
    print("| | Wall | CPU |\n|---|---|---|")
    for name, (wall, cpu) in rows.items():
        print(f"| {name} | {wall:.2f} s | {cpu:.2f} s |")


if __name__ == "__main__":
    main()
