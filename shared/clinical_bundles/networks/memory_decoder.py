"""GPT-2 with attention over [context; report], a relational memory and conditional layer norms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..layers import ConditionalLayerNorm
from .pretrained import from_pretrained

# Our names for the parts of a GPT-2 block.
GPT2_PARTS = {
    "norm_1": "ln_1",
    "norm_2": "ln_2",
    "qkv": "attn.c_attn",
    "out": "attn.c_proj",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}


@dataclass
class DecoderState:
    """What decoding carries along. Rows are cases times beams; a case's beams share its context."""

    context: list[tuple[Tensor, Tensor]]
    context_bias: Tensor | None
    past: dict[int, Tensor] = field(default_factory=dict)
    memory: Tensor | None = None
    length: int = 0

    def keep(self, rows: Tensor, cases: Tensor | None = None) -> None:
        """Go on with these rows, and with these cases if some have ended."""
        self.past = {layer: past.index_select(1, rows) for layer, past in self.past.items()}
        self.memory = None if self.memory is None else self.memory[rows]
        if cases is not None and self.context_bias is not None:
            self.context = [(key[cases], value[cases]) for key, value in self.context]
            self.context_bias = self.context_bias[cases]


class _Layer(nn.Module):
    def __init__(
        self, config: Mapping[str, Any], norm: Callable[[], nn.Module], context_width: int, dropout: float
    ) -> None:
        super().__init__()
        width, self.heads = config["n_embd"], config["n_head"]
        inner = config.get("n_inner") or 4 * width
        self.norm_1, self.norm_2, self.dropout = norm(), norm(), nn.Dropout(dropout)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)
        self.context = nn.Linear(context_width, 2 * width)

    def split(self, joined: Tensor, parts: int) -> Tensor:
        """``(rows, length, parts * width)`` as ``(parts, rows, heads, length, head width)``."""
        return joined.unflatten(-1, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, tokens: Tensor, memory: Tensor | None, valid: Tensor, state: DecoderState, number: int) -> Tensor:
        """``tokens`` holds only the valid positions, so that no linear layer works on padding."""
        projected = self.qkv(self.norm_1(tokens, memory))
        padded = projected.new_zeros(*valid.shape, projected.shape[-1]).index_put((valid,), projected)
        query, own = (parts := self.split(padded, 3))[0], parts[1:]
        state.past[number] = torch.cat([state.past[number], own], 3) if number in state.past else own
        mixed = self._attend(query * query.shape[-1] ** -0.5, state, number).transpose(1, 2).flatten(2)[valid]
        tokens = tokens + self.dropout(self.out(mixed))
        return tokens + self.dropout(self.down(F.gelu(self.up(self.norm_2(tokens, memory)), approximate="tanh")))

    def _attend(self, query: Tensor, state: DecoderState, number: int) -> Tensor:
        key, value = state.past[number]
        future = query.new_full((query.shape[2], key.shape[2]), -torch.inf).triu(state.length + 1)
        scores = query @ key.mT + future
        if state.context_bias is None:
            return scores.softmax(-1).to(value.dtype) @ value
        context_key, context_value = state.context[number]
        by_case = (len(context_key), -1)
        on_context = torch.einsum("cbhtd,chkd->cbhtk", query.unflatten(0, by_case), context_key) + state.context_bias
        weights = torch.cat([on_context.flatten(0, 1), scores], -1).softmax(-1).to(value.dtype)
        of_context, of_report = weights.split([context_key.shape[2], key.shape[2]], -1)
        seen = torch.einsum("cbhtk,chkd->cbhtd", of_context.unflatten(0, by_case), context_value)
        return seen.flatten(0, 1) + of_report @ value


class MemoryDrivenDecoder(nn.Module):
    """The report decoder of mMIRmd. With no context and fresh memory parts, it is the pretrained GPT-2.

    Args:
        config: a GPT-2 configuration, as a dict.
        vocabulary: the GPT-2 token behind each of our tokens. A short list makes a small output layer.
        context_width: of the image, tag and history tokens.
        memory: makes the memory from the token width; None for plain layer norms.
        norm_hidden: the width of the MLP in each conditional layer norm.
    """

    def __init__(
        self,
        *,
        config: Mapping[str, Any],
        vocabulary: Sequence[int],
        context_width: int,
        memory: Callable[[int], Any] | None,
        pretrained: str | None = None,
        norm_hidden: int = 64,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if config["model_type"] != "gpt2":
            raise InputError(f"the decoder is a {config['model_type']} model; wanted one of the GPT-2 family")
        width, self.vocabulary, self.pretrained = config["n_embd"], list(vocabulary), pretrained
        self.context_width, self.memory = context_width, memory(width) if memory else None
        self.embedding, self.positions = (
            nn.Embedding(len(vocabulary), width),
            nn.Embedding(config["n_positions"], width),
        )
        for table in (self.embedding, self.positions):
            nn.init.normal_(table.weight, std=0.02)

        def norm() -> nn.Module:
            return ConditionalLayerNorm(width, memory_size=self.memory.size if self.memory else 0, hidden=norm_hidden)

        self.layers = nn.ModuleList(_Layer(config, norm, context_width, dropout) for _ in range(config["n_layer"]))
        self.final_norm = nn.LayerNorm(width)

    def transferred(self) -> dict[str, nn.Parameter]:
        """The parameters that come from GPT-2, by their names there."""
        ours = {"wte": "embedding", "wpe": "positions", "ln_f": "final_norm"}
        ours |= {
            f"h.{n}.{theirs}": f"layers.{n}.{own}"
            for n in range(len(self.layers))
            for own, theirs in GPT2_PARTS.items()
        }
        parts = {theirs: self.get_submodule(own).named_parameters(recurse=False) for theirs, own in ours.items()}
        return {f"{part}.{name}": value for part, named in parts.items() for name, value in named if self.pretrained}

    @torch.no_grad()
    def load_pretrained(self) -> None:
        from transformers import GPT2Model

        source = from_pretrained(GPT2Model, self.pretrained).state_dict() if self.pretrained else {}
        for name, own in self.transferred().items():
            weight = source[name][self.vocabulary] if name == "wte.weight" else source[name]
            own.copy_(weight.T if name.startswith("h.") and weight.dim() == 2 else weight)

    def start(self, context: Tensor | None = None, valid: Tensor | None = None) -> DecoderState:
        """The state before the first token, for ``(cases, tokens, context_width)`` and which of those count."""
        if context is None or valid is None:
            return DecoderState([], None)
        layers: list[Any] = list(self.layers)
        projected = [tuple(layer.split(layer.context(context), 2).contiguous()) for layer in layers]
        return DecoderState(projected, torch.where(valid, 0.0, -torch.inf)[:, None, None, None])

    def forward(self, tokens: Tensor, state: DecoderState, valid: Tensor | None = None) -> Tensor:
        """Logits ``(valid positions, vocabulary)`` after each of ``(rows, length)`` tokens. Advances ``state``."""
        valid = torch.ones_like(tokens, dtype=torch.bool) if valid is None else valid
        words, memory = self.embedding(tokens), None
        if self.memory is not None:
            slots = self.memory(words, state.memory)
            state.memory, memory = slots[:, -1], slots.flatten(2)[valid]
        hidden = (words + self.positions.weight[state.length : state.length + tokens.shape[1]])[valid]
        for number, layer in enumerate(self.layers):
            hidden = layer(hidden, memory, valid, state, number)
        state.length += tokens.shape[1]
        # GPT-2's logits lie near -100, where bfloat16 cannot tell them apart.
        with torch.autocast(hidden.device.type, enabled=False):
            return F.linear(self.final_norm(hidden.float()), self.embedding.weight)
