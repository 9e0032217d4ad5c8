"""Ctrl-C on a real terminal: what stays on the screen, and what goes on running."""

import os
import pty
import re
import select
import signal
import time
from contextlib import contextmanager

import psutil

from tests.cli.test_lifecycle import SLOW
from tests.lab.commands import kill_group


class Screen:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self._received = b""

    def wait_for(self, text):
        start = len(self._received)
        while text.encode() not in self._received[start:]:
            assert select.select([self.descriptor], [], [], 60)[0], self._received
            self._received += os.read(self.descriptor, 1 << 16)

    @property
    def text(self):
        """After moving up and erasing lines, as a terminal would."""
        lines, row = [""], 0
        for piece in re.split(r"(\x1b\[[?\d;]*\w|\n)", self._received.decode(errors="replace").replace("\r", "")):
            if piece in ("\n", "\x1b[1A"):
                row += 1 if piece == "\n" else -1
                lines += [""] * (row + 1 - len(lines))
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not piece.startswith("\x1b"):
                lines[row] += piece
        return "\n".join(lines)


@contextmanager
def on_terminal(berm, *arguments):
    outer, inner = pty.openpty()
    process = berm.start(*arguments, stdin=inner, stdout=inner, stderr=inner, env={"TERM": "xterm"})
    try:
        yield process, Screen(outer)
    finally:
        kill_group(process)
        os.close(outer), os.close(inner)


def test_an_interrupt_leaves_no_copy_of_the_panel(berm):
    berm.write(SLOW)
    with on_terminal(berm, "apply", "-auto-approve") as (process, screen):
        screen.wait_for("1 waiting")
        process.send_signal(signal.SIGINT)
        screen.wait_for("Interrupt received")
        berm.write({"finish": ""})
        screen.wait_for("Error")
    assert "Interrupt received" in screen.text
    assert "Creating..." not in screen.text
    assert "elapsed" not in screen.text


def test_the_console_drops_the_line_at_ctrl_c_and_ends_at_sigterm(berm):
    def wait_until_it_reads():
        while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
            time.sleep(0.01)

    with on_terminal(berm, "console") as (process, screen):
        screen.wait_for("> ")
        os.write(screen.descriptor, b"1 +")
        screen.wait_for("+")
        wait_until_it_reads()
        process.send_signal(signal.SIGINT)
        screen.wait_for("> ")
        os.write(screen.descriptor, b"6 * 7\n")
        screen.wait_for("> ")
        wait_until_it_reads()
        process.terminate()
        assert process.wait(60) == 1
    assert "\n42\n" in screen.text
