"""The profile in AWS's shared `config` and `credentials` files, which may hold keys, endpoints and a CA bundle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from berm.diagnostics import SourceFile
from berm.store.backends.faults import misconfigured
from berm.store.backends.options import first_set, resolve
from berm.store.backends.s3.settings import S3Settings
from berm.store.files import read_file

Sections = dict[str, dict[str, str]]


class Profile:
    def __init__(self, settings: S3Settings, directory: Path, environment: Mapping[str, str]) -> None:
        self.chosen = settings.profile or first_set(environment, "AWS_PROFILE AWS_DEFAULT_PROFILE")
        """Empty for the default one."""

        def files(given: list[str], variables: str, usual: str) -> dict[Path, Sections]:
            names = [name for name in given if name] or [first_set(environment, variables) or usual]
            return {path: _sections(path) for path in (resolve(directory, name, environment) for name in names)}

        name = self.chosen or "default"
        credentials_names = settings.shared_credentials_files or [settings.shared_credentials_file]
        credentials = files(credentials_names, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
        configs = files(settings.shared_config_files, "AWS_SHARED_CONFIG_FILE AWS_CONFIG_FILE", "~/.aws/config")
        headings = [f"profile {name}"] if name != "default" else ["default", "profile default"]
        self.credentials_file = _last_with(credentials, [name])
        self.config_file = _last_with(configs, headings)
        self._configs = list(configs.values())
        found = [sections.get(heading) for sections in self._configs for heading in headings]
        found += [sections.get(name) for sections in credentials.values()]
        self.exists = any(section is not None for section in found)
        self.values = {key: value for section in found if section for key, value in section.items()}

    def endpoint(self, service: str) -> str:
        """The service's own, from the `services` section that the profile names, or else the profile's."""
        heading = f"services {self.values.get('services')}"
        services = {key: value for sections in self._configs for key, value in sections.get(heading, {}).items()}
        pairs = (line.partition("=") for line in services.get(service, "").splitlines())
        own = {name.strip(): _unquoted(value.strip()) for name, _, value in pairs}
        return own.get("endpoint_url") or self.values.get("endpoint_url", "")

    def is_on(self, name: str) -> bool:
        return self.values.get(name, "").lower() == "true"


def _last_with(files: dict[Path, Sections], headings: list[str]) -> Path:
    """botocore reads one file of each kind, so of several, it gets the last that has the profile."""
    having = [path for path, sections in files.items() if not sections.keys().isdisjoint(headings)]
    return having[-1] if having else next(iter(files))


def _sections(path: Path) -> Sections:
    content = read_file(path) if path.is_file() else None
    if not content:
        return {}
    import configparser

    parser = configparser.RawConfigParser(strict=False, default_section="", inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file(_aligned(SourceFile.decode(str(path), content).text))
    except configparser.Error as cause:
        # The parser's own message quotes the line, which may hold a key.
        line = getattr(cause, "lineno", None) or getattr(cause, "errors", [("?",)])[0][0]
        raise misconfigured(f'Line {line} of {path} is neither "[profile]" nor "name = value" below one.') from None
    return {
        " ".join(name.replace('"', "").split()): {key: _unquoted(value) for key, value in parser[name].items()}
        for name in parser.sections()
    }


def _aligned(text: str) -> Iterator[str]:
    """For the peers, an indented line continues only a name that has no value of its own."""
    is_nested = False
    for line in text.splitlines():
        if is_nested and (line[:1].isspace() or line[:1] in "#;"):
            yield line
        else:
            name, _, value = line.strip().partition("=")
            is_nested = "=" in line and name[:1] not in "#;" and value.strip()[:1] in "#;"
            yield line.strip()


def _unquoted(value: str) -> str:
    """The peers allow quotes around a value, and a comment after it."""
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
