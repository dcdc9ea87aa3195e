"""Send chat requests to one model, with a deadline and retries."""

import asyncio
import random
from dataclasses import replace
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import openai

from audit.endpoint.address import Address
from audit.endpoint.failures import RequestError, from_status
from audit.endpoint.prompt import TEST_PROMPT, Prompt
from audit.endpoint.replies import Reply, read_reply
from audit.endpoint.settings import Requests, Sampling
from audit.json_text import fingerprint, parse_json
from audit.records import Trial
from audit.text import shorten

CONNECT_SECONDS = 5.0
LISTING_SECONDS = 10.0
LONGEST_WAIT = 60.0


def trial_seed(seed: int, trial: Trial | None) -> int:
    """One seed for all would make the repeats of a condition copies of each other."""
    return int(fingerprint([seed, trial])[:7], 16)


class Endpoint:
    def __init__(self, model: str, address: Address, sampling: Sampling, requests: Requests):
        self.model = model
        self.address = address
        self.requests = requests
        self.answered = 0
        """How many requests the model has answered: a sign of life."""
        self._sampling = sampling
        self._test: asyncio.Task[Reply] | None = None
        parts = urlsplit(address.url)
        self._client = openai.AsyncOpenAI(
            base_url=parts._replace(query="").geturl(),
            default_query=dict(parse_qsl(parts.query)),
            api_key=address.key or "none",  # the SDK insists on one; local servers ignore it
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            # A proxy from the environment cannot reach this machine's loopback.
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not address.is_loopback),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def complete(self, prompt: Prompt, retries: int | None = None) -> Reply:
        """The model's next turn. Raises RequestError once retrying is of no use."""
        body = self._body(prompt)
        names = {tool["function"]["name"] for tool in prompt.tools}
        allowed = self.requests.retries if retries is None else retries
        attempt = 0
        while True:
            try:
                text = await self._send("/chat/completions", body, self.requests.timeout)
                reply = read_reply(text, prompt.messages, names)
            except RequestError as error:
                refused = error.kind == "request_refused" and prompt.trial is not None
                if refused and not await self._answers_at_all(prompt):
                    raise RequestError("refuses_everything", str(error)) from None
                if not error.transient or attempt >= allowed:
                    raise
                # The jitter keeps rollouts that failed together from retrying together.
                wait = self.requests.backoff * 2**attempt * random.uniform(0.75, 1.25)
                await asyncio.sleep(min(max(wait, error.retry_after or 0), LONGEST_WAIT))
                attempt += 1
            else:
                self.answered += prompt.trial is not None
                return reply

    async def _answers_at_all(self, refused: Prompt) -> bool:
        """After a refusal: was it about that request, or is the account or the server at fault?"""
        test = TEST_PROMPT if refused.tools else replace(TEST_PROMPT, tools=())
        if self._test is None or self._test.done():
            self._test = asyncio.create_task(self.complete(test))
        try:
            await self._test
        except RequestError:
            return False
        return True

    async def listed_models(self) -> list[str]:
        """What `/models` lists, if anything. Raises RequestError only if nothing answers."""
        try:
            text = await self._send("/models", None, min(LISTING_SECONDS, self.requests.timeout))
            return [str(entry["id"]) for entry in parse_json(text)["data"]]
        except RequestError as error:
            if error.kind in ("connection", "timeout"):
                raise
        except (ValueError, LookupError, TypeError):
            pass
        return []

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        sampling = self._sampling
        body: dict[str, Any] = {"model": self.model, "messages": list(prompt.messages)}
        if prompt.tools:
            body["tools"] = prompt.tools
        if prompt.answer_schema is not None:
            schema = {"name": "answer", "strict": True, "schema": prompt.answer_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        temperature = sampling.temperature if prompt.temperature is None else prompt.temperature
        if temperature is not None:
            body["temperature"] = temperature
        if sampling.max_tokens is not None:
            body["max_tokens"] = sampling.max_tokens
        if sampling.seed is not None:
            body["seed"] = trial_seed(sampling.seed, prompt.trial)
        return body | sampling.extra_body

    async def _send(self, path: str, body: dict[str, Any] | None, seconds: float) -> str:
        # The SDK's typed methods copy each request field by field and reject odd replies.
        redact = self.address.redact
        try:
            async with asyncio.timeout(seconds):
                if body is None:
                    return redact(await self._client.get(path, cast_to=str))
                return redact(
                    await self._client.post(path, body=body, cast_to=str), in_a_reply=True
                )
        except openai.APIStatusError as error:
            response = error.response
            raise from_status(error.status_code, redact(response.text), response.headers) from None
        except TimeoutError:
            raise RequestError("timeout", f"no reply within {seconds:g} s") from None
        except openai.APIConnectionError as error:
            cause = str(error.__cause__ or "") or str(error)
            raise RequestError("connection", shorten(redact(cause))) from None
