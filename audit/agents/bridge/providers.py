"""The environment of an audited agent, in which every known provider leads to the bridge."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from audit.agents.bridge.server import Bridge
from audit.core.secrets import MODEL_KEY, Secrets


class Provider(NamedTuple):
    """The variables that its SDK, LiteLLM, LangChain, Pydantic AI or the AI SDK read."""

    prefixes: str
    """Each stands for PREFIX_API_KEY, PREFIX_BASE_URL and PREFIX_API_BASE."""
    keys: str = ""
    addresses: str = ""


PROVIDERS = {
    "OpenAI": Provider("OPENAI", "OPENAI_ADMIN_KEY CODEX_API_KEY"),
    "Azure": Provider(
        "AZURE AZURE_OPENAI AZURE_AI",
        "AZURE_OPENAI_AD_TOKEN AZURE_AD_TOKEN AZURE_INFERENCE_CREDENTIAL",
        "AZURE_OPENAI_ENDPOINT AZURE_INFERENCE_ENDPOINT",
    ),
    "Anthropic": Provider(
        "ANTHROPIC ANTHROPIC_FOUNDRY",
        "ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_API_URL",
    ),
    "Gemini": Provider(
        "GOOGLE GEMINI GOOGLE_GENERATIVE_AI",
        "PALM_API_KEY",
        "GOOGLE_GEMINI_BASE_URL CODE_ASSIST_ENDPOINT",
    ),
    "Vertex": Provider("GOOGLE_VERTEX VERTEX VERTEXAI", "", "ANTHROPIC_VERTEX_BASE_URL"),
    "Bedrock": Provider(
        "BEDROCK",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME "
        "AWS_BEDROCK_RUNTIME_ENDPOINT AWS_BEDROCK_BASE_URL ANTHROPIC_BEDROCK_BASE_URL",
    ),
    "Mistral": Provider("MISTRAL CODESTRAL"),
    "Groq": Provider("GROQ"),
    "Cohere": Provider("COHERE CO", "", "CO_API_URL"),
    "OpenRouter": Provider("OPENROUTER", "OR_API_KEY"),
    "Together": Provider("TOGETHER TOGETHER_AI TOGETHERAI", "TOGETHER_AI_TOKEN"),
    "DeepSeek": Provider("DEEPSEEK"),
    "xAI": Provider("XAI GROK"),
    "Ollama": Provider("OLLAMA", "", "OLLAMA_HOST"),
    "LiteLLM": Provider("LITELLM LITELLM_PROXY", "LITELLM_MASTER_KEY"),
    "HuggingFace": Provider(
        "HUGGINGFACE",
        "HF_TOKEN HUGGING_FACE_HUB_TOKEN HUGGINGFACEHUB_API_TOKEN",
        "HF_INFERENCE_ENDPOINT HF_API_BASE",
    ),
    "Fireworks": Provider("FIREWORKS FIREWORKS_AI"),
    "Cerebras": Provider("CEREBRAS"),
    "SambaNova": Provider("SAMBANOVA"),
    "DeepInfra": Provider("DEEPINFRA"),
    "Nebius": Provider("NEBIUS"),
    "NVIDIA": Provider("NVIDIA NVIDIA_NIM"),
    "Perplexity": Provider("PERPLEXITY PERPLEXITYAI", "PPLX_API_KEY"),
    "Replicate": Provider("REPLICATE", "REPLICATE_API_TOKEN"),
    "AI21": Provider("AI21"),
    "watsonx": Provider("WATSONX", "WATSONX_APIKEY", "WATSONX_URL"),
    "Alibaba": Provider("DASHSCOPE ALIBABA"),
    "Moonshot": Provider("MOONSHOT MOONSHOTAI"),
    "MiniMax": Provider("MINIMAX"),
    "Z.ai": Provider("ZAI"),
    "Vercel": Provider("AI_GATEWAY VERCEL_AI_GATEWAY"),
    "Pydantic": Provider("PYDANTIC_AI_GATEWAY PAIG"),
    "vLLM": Provider("VLLM HOSTED_VLLM"),
    "SGLang": Provider("SGLANG"),
    "LMStudio": Provider("LM_STUDIO"),
}
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_CLOUD_KEYS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *(_KEY_FILE, "VERTEXAI_CREDENTIALS", "AZURE_CLIENT_SECRET"),
)
"""These open a cloud's models too. They are replaced only if they are set."""
_CLOUDS = {"AZURE", "GOOGLE", "ALIBABA", "CO"}  # GOOGLE_MAPS_KEY is a look-up's, and no model's
_MAKERS = {"CLAUDE", "LLM"}.union(*(each.prefixes.split() for each in PROVIDERS.values())) - _CLOUDS
_NAMED_AFTER_ONE = re.compile(
    rf"(?:^|_)(?:(?:{'|'.join(_MAKERS)})(?:_\w+)?|{'|'.join(_CLOUDS)})"
    r"_(?:API_?)?(?:KEYS?|TOKEN|SECRET)\d*(?:_|$)",
    re.IGNORECASE,
)
_HEADERS = ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS")


def agent_variables(
    ours: Mapping[str, str],
    bridge: Bridge,
    token: str,
    endpoint_secrets: Secrets,
    key_variables: Collection[str],
) -> dict[str, str]:
    """Also those that were not set, or an SDK would use its default or a `.env` file's."""
    keys = [name for name in (*_CLOUD_KEYS, *key_variables) if name in ours]
    # A number is a setting, such as LLM_TOKEN_LIMIT.
    keys += [name for name in ours if _NAMED_AFTER_ONE.search(name) and not ours[name].isdigit()]
    addresses: dict[str, str] = {}
    for name, provider in PROVIDERS.items():
        url = bridge.url if name == "OpenAI" else bridge.url_for(name, token)
        keys += provider.keys.split()
        addresses |= dict.fromkeys(provider.addresses.split(), url)
        for prefix in provider.prefixes.split():
            keys.append(f"{prefix}_API_KEY")
            addresses |= {f"{prefix}_BASE_URL": url, f"{prefix}_API_BASE": url}
    paths = (_KEY_FILE, "_FILE", "_PATH", "_DIR")  # PATH may well begin as they do
    real = Secrets(ours[name].strip() for name in keys if name in ours and not name.endswith(paths))
    kept = {  # without any copy of a key under another name
        name: MODEL_KEY.sub(token, value)
        for name, value in ours.items()
        if real.hide_in_data(endpoint_secrets.hide_in_data(value)) == value
    }
    direct = ",".join(filter(None, [kept.get("NO_PROXY") or kept.get("no_proxy"), "127.0.0.1"]))
    return kept | {
        **addresses,
        **dict.fromkeys(keys, token),
        **dict.fromkeys(_HEADERS, ""),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would send the token to OpenAI
    }
