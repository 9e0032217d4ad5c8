"""Headless Chromium, on local files only. It is the one program that the lab takes from the system."""

import os
import re
import shutil
import subprocess

_OFFLINE = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def chromium(scratch, *arguments):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "Chromium is not on the PATH. Install it, as with: apt-get install chromium"
    as_root = ("--no-sandbox",) if os.geteuid() == 0 else ()
    command = [program, *_OFFLINE, *as_root, f"--user-data-dir={scratch / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout


def page_text(source, scratch, fragment=""):
    """The document once its script has run, without that script."""
    path = scratch / "page.html"
    path.write_text(source, encoding="utf-8")
    return re.sub(r"(?s)<script>.*?</script>", "", chromium(scratch, "--dump-dom", f"{path.as_uri()}#{fragment}"))
