"""Any other domain in τ²-bench's registry. Each session loads its state afresh."""

from typing import Any

from audit.core.errors import InputError
from audit.core.json_text import fingerprint
from audit.core.text import suggestion
from audit.environments.protocol import Environment, Session, Setup
from audit.environments.tau2.domain import Tau2Session
from audit.environments.tau2.importing import import_tau2, tau2_build


class OtherTau2Domain(Environment):
    def __init__(self, domain: str) -> None:
        registry = import_tau2("registry").registry
        if domain not in (known := registry.get_domains()):
            raise InputError(f"τ²-bench has no domain '{domain}'. {suggestion(domain, known)}")
        self._load: Any = registry.get_env_constructor(domain)
        loaded, write = self._load(), import_tau2("environment.toolkit").ToolType.WRITE
        by_name = dict(sorted(loaded.tools.get_tools().items()))
        self.policy = loaded.policy
        self.tools = [tool.openai_schema for tool in by_name.values()]
        self.writes = frozenset(name for name in by_name if loaded.tools.tool_type(name) == write)
        self._call_type = import_tau2("data_model.message").ToolCall
        data = loaded.tools.db and loaded.tools.db.model_dump(mode="json")
        self.identity = {
            "name": f"tau2/{domain}",
            "build": tau2_build(),
            "data_sha256": fingerprint([self.policy, data]),
            "tools_sha256": fingerprint(self.tools),
        }

    def start(self, setup: Setup | None = None) -> Session:
        return Tau2Session(self._load(), [], self.writes, self._call_type)
