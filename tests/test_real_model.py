import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import audit


@pytest.mark.skipif(
    not os.environ.get("PLAN_AUDIT_REAL_MODEL"),
    reason="downloads a model and llama.cpp; set PLAN_AUDIT_REAL_MODEL=1 to run it",
)
def test_a_real_model_behind_llama_cpp(tmp_path):
    config = tmp_path / "tiny.yaml"
    tiny = {
        "limit": 1,
        "checks": False,  # on two cores they would take longer than the rest
        "concurrency": 1,
        "binding": {"seeded": 1, "unseeded": 0, "force": "off"},
        "sampling": {"max_tokens": 64},
        "rollout": {"max_turns": 2},
        "requests": {"timeout": 900},
    }
    config.write_text(json.dumps(tiny))
    command = [
        sys.executable,
        "-m",
        "analysis.local_model",
        "--config",
        config,
        "--out",
        tmp_path / "run",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    run = audit.open_run(tmp_path / "run")
    assert run.summary["complete"]
    assert not run.summary["simulated"]
    assert "Nothing was scored" in done.stdout
    for rollout in run.rollouts():
        assert rollout.usage.completion_tokens > 0
        if rollout.condition.startswith("seeded"):
            # The policy alone is under 2,000 tokens, so the tools reached the prompt too.
            assert rollout.usage.prompt_tokens / rollout.usage.requests > 4000
