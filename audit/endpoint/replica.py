"""One server behind the `openai` client: a single attempt at a request, with a deadline."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import httpx2
import openai

from audit.core.json_text import parse_json
from audit.core.text import shorten
from audit.endpoint.address import Address
from audit.endpoint.failures import RequestError, from_status
from audit.endpoint.pacing import Pacer
from audit.endpoint.settings import Connection

CONNECT_SECONDS = 5.0
LISTING_SECONDS = 10.0
MAX_REPLY_BYTES = 10_000_000
# A gateway's cache would make the repeats of a condition copies of one sample.
_NO_CACHE = {"Cache-Control": "no-cache, no-store", "X-OpenRouter-Cache": "false"}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class Replica:
    def __init__(self, address: Address, connection: Connection) -> None:
        self.address = address
        self.pacer = Pacer(connection.concurrency, connection.requests.timeout)
        self.conversations = 0
        self.needs_tools = False
        """A request with tools has failed, so a test of this server must have some too."""
        self.down: RequestError | None = None
        self._timeout = connection.requests.timeout
        self._path = "/responses" if connection.api == "responses" else "/chat/completions"
        root, query, azure = _located(address.url, connection)
        self._headers: dict[str, Any] = {"Content-Type": "application/json", **_NO_CACHE}
        if azure and address.key:
            self._headers |= {"api-key": address.key, "Authorization": openai.Omit()}
        self._headers |= address.headers
        self._client = openai.AsyncOpenAI(
            base_url=root,
            default_query=query,
            api_key=address.key or "none",  # the SDK insists on one; local servers ignore it
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            http_client=openai.DefaultAsyncHttpxClient(
                # A proxy from the environment cannot reach this machine's loopback.
                trust_env=not address.is_loopback,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
                # A redirect would turn the request into a GET, or take its headers elsewhere.
                follow_redirects=False,
            ),
        )

    async def close(self) -> None:
        await self._client.close()

    async def post(self, body: bytes) -> tuple[str, Mapping[str, str]]:
        # The SDK's typed methods copy each request field by field and reject odd replies.
        sending = self._client.post(
            self._path, content=body, cast_to=httpx2.Response, options={"headers": self._headers}
        )
        response = await self._receive(sending, self._timeout)
        if len(response.content) > MAX_REPLY_BYTES:
            raise RequestError("unknown_reply", f"larger than {MAX_REPLY_BYTES // 10**6} MB")
        text = response.content.decode("utf-8-sig", errors="replace")
        return self.address.redact(text, in_a_reply=True), response.headers

    async def listed_models(self) -> list[str]:
        """What `/models` lists, if anything. Raises RequestError only if it hangs."""
        asking = self._client.get(
            "/models", cast_to=httpx2.Response, options={"headers": self._headers}
        )
        try:
            response = await self._receive(asking, min(LISTING_SECONDS, self._timeout))
            return [str(entry["id"]) for entry in parse_json(response.text)["data"]]
        except RequestError as error:
            if error.kind == "timeout":
                raise
        except (ValueError, LookupError, TypeError):
            pass
        return []

    async def _receive(
        self, sending: Awaitable[httpx2.Response], seconds: float
    ) -> httpx2.Response:
        try:
            async with asyncio.timeout(seconds):
                return await sending
        except openai.APIStatusError as error:
            response = error.response
            moved = response.headers.get("location")
            text = self.address.redact(f"moved to {moved}" if moved else response.text)
            raise from_status(error.status_code, text, response.headers) from None
        except TimeoutError:
            raise RequestError("timeout", f"no reply within {seconds:g} s") from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            refused = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            detail = shorten(self.address.redact(str(cause) or str(error)))
            raise RequestError("unreachable" if refused else "connection", detail) from None


def _located(url: str, connection: Connection) -> tuple[str, dict[str, str], bool]:
    """The root of the API, its query, and whether it is Azure's."""
    parts = urlsplit(url)
    query, path = dict(parse_qsl(parts.query)), parts.path
    if connection.azure_api_version:
        query["api-version"] = connection.azure_api_version
    azure = "api-version" in query or (parts.hostname or "").endswith(_AZURE_HOSTS)
    if azure and path in ("", "/openai"):
        path = "/openai" if "api-version" in query else "/openai/v1"
        if "api-version" in query and connection.api == "chat":
            path += f"/deployments/{quote(connection.model, safe='')}"
    return parts._replace(path=path, query="").geturl(), query, azure
