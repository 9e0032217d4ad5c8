"""A git repository on disk that tests push to."""

import subprocess


class Repository:
    def __init__(self, path, env):
        self.path = path
        self.url = path.as_uri()
        self._env = env
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.path, env=self._env, text=True).strip()

    def push(self, files):
        """Commit `{relative path: text}`, where None removes a file. Returns the commit."""
        for name, text in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")
