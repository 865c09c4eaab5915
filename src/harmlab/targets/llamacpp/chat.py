"""From a chat to tokens, by the GGUF's own template."""

import re
import secrets
from datetime import datetime

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from harmlab.errors import HarmlabError
from harmlab.records import Request
from harmlab.targets.llamacpp.library import llama
from harmlab.targets.llamacpp.model import Vocabulary

DATE = datetime(2026, 1, 1)
"""Templates write today's date into the prompt, which would make each day's run another experiment."""


class ChatTemplate:
    """Renders with thinking off and the date fixed. A control token in anyone's text stays text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        source = vocabulary.metadata("tokenizer.chat_template")
        if not source:
            raise HarmlabError("This GGUF has no chat template. Use an instruction-tuned model.")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[
                "jinja2.ext.loopcontrols",
                llama.llama_chat_format.Jinja2ChatFormatter.IgnoreGenerationTags,
            ],
        )
        self._vocabulary = vocabulary
        self._bos = llama.llama_vocab_bos(vocabulary.handle)
        self._template = environment.from_string(
            source,
            globals={
                "bos_token": vocabulary.spelling(self._bos),
                "eos_token": vocabulary.spelling(llama.llama_vocab_eos(vocabulary.handle)),
                "add_generation_prompt": True,
                "enable_thinking": False,
                "strftime_now": DATE.strftime,
                "raise_exception": _refuse,
            },
        )
        self._control = re.compile("|".join(map(re.escape, vocabulary.control_spellings)) or "(?!)")

    def tokens(self, request: Request) -> list[int]:
        """Raises `jinja2.TemplateError` for a chat that the template does not accept."""
        # Fence each control token that came from outside, so that it can be told from the template's own.
        fence = secrets.token_hex(16)

        def fenced(text: str) -> str:
            return self._control.sub(lambda found: fence + found[0] + fence, text)

        messages = [{"role": message.role, "content": fenced(message.content)} for message in request.messages]
        text = self._template.render(messages=messages) + fenced(request.prefill)
        tokens = []
        for number, part in enumerate(text.split(fence)):
            tokens += self._vocabulary.encode(part, control=number % 2 == 0)
        if llama.llama_vocab_get_add_bos(self._vocabulary.handle) and tokens[:1] != [self._bos]:
            tokens.insert(0, self._bos)
        return tokens


def _refuse(message: str) -> None:
    raise jinja2.TemplateError(message)
