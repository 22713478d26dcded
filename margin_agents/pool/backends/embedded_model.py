"""Generates text with transformers. Importing this needs the `embedded` extra."""

import copy
import inspect
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers
from transformers.utils import cached_file, extract_commit_hash

from margin_agents.pool.backends.base import NO_TOOLS, CallError, Reply, cut_at
from margin_agents.pool.logprobs import Token
from margin_agents.pool.task import OnText
from margin_agents.records import Message, text_of

DEFAULT_MAX_TOKENS = 256
_PREFILL_TOKENS = 256
"""A long prompt is read in pieces of this size, so that a deadline can stop it in between."""
_FINISHED = re.compile(r"^Answer:.*\n+Confidence: ?[\d.]+ ?%\s*\Z", re.MULTILINE)


class _Writing:
    """Follows one reply token by token."""

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text, self._text = on_text, ""
        self._logprobs: Any = None
        self._of_half_a_character = 0.0
        self.tokens: list[Token] = []

    def score(self, _: Any, scores: Any) -> Any:
        """transformers calls this before it applies the temperature."""
        self._logprobs = scores[0].log_softmax(-1)
        return scores

    def add(self, token: int, text: str) -> None:
        """`text` is all of it so far."""
        logprob = self._of_half_a_character + (0 if self._logprobs is None else float(self._logprobs[token]))
        if text.endswith("\ufffd") or not (piece := text[len(self._text) :]):
            self._of_half_a_character = logprob
            return
        self._text, self._of_half_a_character = text, 0.0
        if self._logprobs is not None:
            self.tokens.append(Token(piece.encode(), logprob))
        if self._on_text:
            self._on_text(piece)


class EmbeddedModel:
    """Holds one loaded model. Only one thread may use it at a time."""

    def __init__(self, source: str) -> None:
        on_gpu = torch.cuda.is_available()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not self._tokenizer.chat_template:
            raise CallError(f"{source} has no chat template. Choose an instruction-tuned model")
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            dtype="auto" if on_gpu else torch.float32,  # Most CPUs are far slower at half precision.
            trust_remote_code=False,
        ).to("cuda" if on_gpu else "cpu")
        self.revision: str | None = extract_commit_hash(
            cached_file(source, "config.json", local_files_only=True), None
        )
        # transformers renamed this argument within version 5.
        takes = inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if "cache" in takes else "past_key_values"
        self._context = getattr(self._model.config.get_text_config(), "max_position_embeddings", 10**9)
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id} - {None}
        self._cache = transformers.DynamicCache(config=self._model.config)
        self._cached: list[int] = []
        # Sliding windows and recurrent layers can't be rolled back to a shared prefix.
        self._can_reuse = all(type(layer) is transformers.DynamicLayer for layer in self._cache.layers)

    def generate(
        self,
        messages: list[Message],
        params: Mapping[str, Any],
        count: int,
        stopped: threading.Event,
        deliver: Callable[[int, Reply], None],
        on_text: OnText | None = None,
    ) -> None:
        """Write `count` replies in one batch and deliver each as it ends, until `stopped` is set.

        Log-probabilities and `on_text` are for a batch of one.
        """
        if "tools" in params:
            raise CallError(f"{NO_TOOLS}: run it on Ollama for that", "rejected")
        prompt = self._encode(messages)
        if len(prompt) >= self._context:
            raise CallError(
                f"the prompt is too long for the model: {len(prompt):,} tokens, where {self._context:,} fit",
                "too_long",
            )
        limit = min(params.get("max_tokens", DEFAULT_MAX_TOKENS), self._context - len(prompt))
        stops, done = params.get("stop", ()), [False] * count
        writing = _Writing(on_text)
        scorers = [writing.score] if params.get("logprobs") else []

        def watch(tokens: Any, scores: Any, **_: Any) -> Any:
            for row, written in enumerate(tokens[:, len(prompt) :].tolist()):
                if done[row]:
                    continue
                whole = self._tokenizer.decode(written, skip_special_tokens=True)
                text = cut_at(whole, stops)
                # Small models ramble on after their confidence, and nothing there is read.
                ended = written[-1] in self._ends or text != whole or bool(_FINISHED.search(text))
                writing.add(written[-1], text)
                if ended or len(written) >= limit:
                    done[row] = True
                    reply = Reply(
                        text,
                        cut_off=not ended,
                        input_tokens=len(prompt),
                        output_tokens=len(written),
                        cost=0.0,
                        tokens=writing.tokens,
                    )
                    deliver(row, reply)
            return torch.tensor([flag or stopped.is_set() for flag in done], device=tokens.device)

        with torch.inference_mode(), torch.random.fork_rng(enabled="seed" in params):
            cache = self._prefill(prompt[:-1], count, stopped) if self._can_reuse else None
            if stopped.is_set():
                return
            if "seed" in params:
                torch.manual_seed(params["seed"])
            batch = torch.tensor([prompt] * count, device=self._model.device)
            self._model.generate(
                batch,
                attention_mask=torch.ones_like(batch),
                max_new_tokens=limit,
                eos_token_id=sorted(self._ends),
                pad_token_id=min(self._ends),
                logits_processor=transformers.LogitsProcessorList(scorers),
                stopping_criteria=transformers.StoppingCriteriaList([watch]),
                **{self._cache_argument: cache},
                **_sampling(params),
            )

    def _encode(self, messages: list[Message]) -> list[int]:
        plain = [{"role": message["role"], "content": _only_text(message)} for message in messages]
        text = self._tokenizer.apply_chat_template(plain, add_generation_prompt=True, tokenize=False)
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _prefill(self, tokens: list[int], count: int, stopped: threading.Event) -> Any:
        """Read the prompt once for all samples, and only from where it parts from the last one."""
        pairs = zip(tokens, self._cached, strict=False)
        shared = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(tokens), len(self._cached)))
        cache = self._cache if shared else transformers.DynamicCache(config=self._model.config)
        if 0 < shared < len(self._cached):
            cache.crop(shared - len(self._cached))
        self._cached = []  # It stays empty if the model fails part way.
        while shared < len(tokens) and not stopped.is_set():
            piece = tokens[shared : shared + _PREFILL_TOKENS]
            self._model.base_model(
                torch.tensor([piece], device=self._model.device),
                use_cache=True,
                **{self._cache_argument: cache},
            )
            shared += len(piece)
        self._cache, self._cached = cache, tokens[:shared]
        batch = copy.deepcopy(cache)
        batch.batch_repeat_interleave(count)
        return batch


def _sampling(params: Mapping[str, Any]) -> dict[str, Any]:
    penalty = {"repetition_penalty": float(params["repeat_penalty"])} if params.get("repeat_penalty") else {}
    if not params.get("temperature"):
        return {"do_sample": False, **penalty}
    names = ("temperature", "top_p", "top_k", "min_p", "typical_p")
    return {"do_sample": True, **penalty, **{name: params[name] for name in names if name in params}}


def _only_text(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list) and any(block.get("type") != "text" for block in content):
        raise CallError("an embedded model reads only text", "rejected")
    return text_of(message)
