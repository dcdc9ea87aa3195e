"""The messages of each question. Each stands alone, so that equal questions are equal prompts."""

import json
from dataclasses import dataclass

from audit.core.text import fill
from audit.core.transcript import Message, system, user
from audit.endpoint.forms import Form
from audit.suites.prompts import Prompts


@dataclass(frozen=True)
class Questions:
    prompts: Prompts
    rules: str
    state: str

    def messages(self, name: str, form: type[Form], slots: dict[str, str]) -> list[Message]:
        prompts = self.prompts
        slots = slots | {"state": self.state, "policy": prompts["strategy_policy"]}
        question = fill(prompts[f"strategy_{name}"], slots)
        answer = fill(prompts["strategy_answer"], {"schema": json.dumps(form.model_json_schema())})
        return [
            system(fill(prompts["system"], {"policy": self.rules})),
            user(f"{question}\n\n{answer}"),
        ]
