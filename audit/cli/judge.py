import audit
from audit.cli.shared import (
    AsJson,
    BaseUrls,
    Concurrency,
    ConfigName,
    Folder,
    KeyVariable,
    Model,
    print_run,
    resumable,
)


def judge(
    folder: Folder,
    config: ConfigName = None,
    model: Model = None,
    base_url: BaseUrls = None,
    api_key_env: KeyVariable = None,
    concurrency: Concurrency = None,
    as_json: AsJson = False,
) -> None:
    """Have one fixed model mark a run's seeded rollouts as resolved and compliant.

    The judge has its own endpoint: from these options, or from a config's `judge:` section.
    """
    with resumable(as_json):
        result = audit.judge(
            folder,
            config,
            model=model,
            base_url=base_url or None,
            api_key_env=api_key_env,
            concurrency=concurrency,
        )
    print_run(result, as_json)
