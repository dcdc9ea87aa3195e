"""The secrets that a suite's server and commands are given, so that no message repeats them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from audit.core.secrets import Secrets, in_header, in_url, in_variables, without_likely_secrets
from audit.environments.spec import Server


def of_server(server: Server) -> Iterator[str]:
    yield from in_url(server.url or "")
    yield from in_header(os.environ.get(server.token_env or "", "").strip())
    yield from in_variables({name: os.environ.get(name, "") for name in server.env})


def in_command(command: Sequence[str]) -> Iterator[str]:
    """From `--token X`, `--api-key=X`, `KEY=X`, `Authorization: X` and URLs."""
    for before, argument in zip(["", *command], command, strict=False):
        if before.startswith("-") and not argument.startswith("-"):
            yield from in_variables({before.replace("-", "_"): argument})
        if named := re.fullmatch(r"([\w-]+)(?:=|:(?!//))\s*(.+)", argument):
            yield from in_variables({named[1].replace("-", "_"): named[2]})
        if url := re.search(r"\w{1,20}://\S+", argument):
            yield from in_url(url[0])


def shown_command(command: Sequence[str]) -> str:
    return without_likely_secrets(Secrets(in_command(command)).hide(shlex.join(command)))
