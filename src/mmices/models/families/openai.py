"""Any model behind a server that speaks OpenAI's chat API: a hosted one, vLLM, SGLang or llama.cpp."""

from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from mmices.models.family import Family
from mmices.options.base import Count, TaskName, Values
from mmices.options.models import ChatOptions, ModelOptions


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write an address such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("the address is recorded with the results, so it may hold no password or key; use api_key_env")
    return url.rstrip("/").removesuffix("/chat/completions")


def _variable(name: str) -> str:
    """The message leaves the value out, in case it is the key."""
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("give the name of an environment variable, in capitals, such as MY_KEY; never the key itself")
    return name


class OpenAiOptions(ModelOptions, ChatOptions):
    engine: ClassVar[str] = "server"
    beams: ClassVar[int] = 1
    overflow: ClassVar[str] = "error"

    url: Annotated[str, AfterValidator(_address)]
    name: str
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = 8
    timeout: Annotated[float, Field(gt=0)] = 300  # seconds, for one request
    retries: Annotated[int, Field(ge=0)] = 10
    max_new_tokens: dict[TaskName, Count] = Field(default_factory=dict)
    detail: Literal["low", "high", "auto"] | None = None
    parameters: Values | None = None  # further fields of each request; null takes one of ours out


FAMILY = Family(
    name="openai",
    options=OpenAiOptions,
    backends={"server": "server"},
    check="mmices.backends.engines.server:check_access",
    parts=lambda options: (options.name, "unknown", "unknown"),
)
