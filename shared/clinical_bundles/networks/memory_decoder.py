"""GPT-2 with attention over [context; report], a relational memory and conditional layer norms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..layers import ConditionalLayerNorm
from .decoder_state import DecoderState

# Our names for the parts of a GPT-2 block.
GPT2_PARTS = {
    "norm_1": "ln_1",
    "norm_2": "ln_2",
    "qkv": "attn.c_attn",
    "out": "attn.c_proj",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    mask = mask.to(query.dtype)
    if not (query.is_cpu and torch.is_autocast_enabled("cpu")):
        return F.scaled_dot_product_attention(query, key, value, mask)
    with torch.autocast("cpu", enabled=False):  # On a CPU, attention trains several times slower in bfloat16.
        return F.scaled_dot_product_attention(query.float(), key.float(), value.float(), mask.float())


class _Layer(nn.Module):
    def __init__(
        self, config: Mapping[str, Any], norm: Callable[[], nn.Module], context_width: int, dropout: float
    ) -> None:
        super().__init__()
        width, self.heads = config["n_embd"], config["n_head"]
        inner = config.get("n_inner") or 4 * width
        self.norm_1, self.norm_2, self.dropout = norm(), norm(), dropout
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)
        self.context = nn.Linear(context_width, 2 * width)

    def split(self, joined: Tensor, parts: int) -> Tensor:
        """``(cases, tokens, parts * width)`` as ``(parts, cases, heads, tokens, head width)``."""
        return joined.unflatten(-1, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(
        self,
        tokens: Tensor,
        memory: Tensor | None,
        valid: Tensor | None,
        mask: Tensor,
        state: DecoderState,
        number: int,
    ) -> Tensor:
        """``tokens`` holds only the valid positions, so that no linear layer works on padding."""
        projected = self.qkv(self.norm_1(tokens, memory))
        if valid is not None:
            projected = projected.new_zeros(len(mask) * mask.shape[2], projected.shape[-1]).index_put(
                (valid,), projected
            )
        query, new = projected.view(len(mask), mask.shape[2], -1).tensor_split([tokens.shape[1]], 2)
        key, value = self.split(state.remember(number, new, mask.shape[3]), 2)
        mixed = _attend(self.split(query, 1)[0], key, value, mask)
        mixed = mixed.transpose(1, 2).flatten(2).flatten(0, 1)
        tokens = tokens + F.dropout(self.out(mixed if valid is None else mixed[valid]), self.dropout, self.training)
        inner = F.gelu(self.up(self.norm_2(tokens, memory)), approximate="tanh")
        return tokens + F.dropout(self.down(inner), self.dropout, self.training)


class MemoryDrivenDecoder(nn.Module):
    """The report decoder of mMIRmd. With no context and fresh memory parts, it is the pretrained GPT-2.

    Args:
        config: a GPT-2 configuration, as a dict.
        vocabulary: the GPT-2 token behind each of our tokens. A short list makes a small output layer.
        context_width: of the image, tag and history tokens.
        memory: makes the memory from the token width; None for plain layer norms.
        pretrained: the name of the GPT-2 whose weights the caller gives to ``load_gpt2``; None for random weights.
        norm_hidden: the width of the MLP in each conditional layer norm.
        dropout: the dropout rate in training.

    Shape:
        - tokens: ``(rows, length)``, indices into ``vocabulary``; valid: the same shape, False for padding.
        - state: from ``start(context, valid)``, for ``(cases, tokens, context_width)`` and ``(cases, tokens)``.
        - output: ``(valid tokens, vocabulary)``, the logits of each next token.

    Example:
        >>> config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 16}
        >>> decoder = MemoryDrivenDecoder(config=config, vocabulary=range(5), context_width=4, memory=None)
        >>> decoder(torch.tensor([[0, 3]]), decoder.start()).shape
        torch.Size([2, 5])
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
        """The parameters that were loaded from GPT-2."""
        return self._gpt2_parameters() if self.pretrained else {}

    def _gpt2_parameters(self) -> dict[str, nn.Parameter]:
        """By their names there."""
        ours = {"wte": "embedding", "wpe": "positions", "ln_f": "final_norm"}
        ours |= {
            f"h.{n}.{theirs}": f"layers.{n}.{own}"
            for n in range(len(self.layers))
            for own, theirs in GPT2_PARTS.items()
        }
        parts = {theirs: self.get_submodule(own).named_parameters(recurse=False) for theirs, own in ours.items()}
        return {f"{part}.{name}": value for part, named in parts.items() for name, value in named}

    @torch.no_grad()
    def load_gpt2(self, source: Mapping[str, Tensor]) -> None:
        """Take over the state dict of transformers' ``GPT2Model``."""
        for name, own in self._gpt2_parameters().items():
            weight = source[name][self.vocabulary] if name == "wte.weight" else source[name]
            own.copy_(weight.T if name.startswith("h.") and weight.dim() == 2 else weight)

    def start(self, context: Tensor | None = None, valid: Tensor | None = None) -> DecoderState:
        """The state before the first token, for ``(cases, tokens, context_width)`` and which of those count."""
        if context is None or valid is None:
            return DecoderState()
        layers: list[Any] = list(self.layers)
        cache = {number: layer.context(context) for number, layer in enumerate(layers)}
        return DecoderState(cache, torch.where(valid, 0.0, -torch.inf).float()[:, None])

    def forward(self, tokens: Tensor, state: DecoderState, valid: Tensor | None = None) -> Tensor:
        """Logits ``(valid positions, vocabulary)`` after each of ``(rows, length)`` tokens. Advances ``state``."""
        valid = None if valid is None else valid.flatten().nonzero()[:, 0]
        kept = slice(None) if valid is None else valid
        words, memory = self.embedding(tokens), None
        if self.memory is not None:
            with torch.autocast(tokens.device.type, enabled=False):  # Its many small steps are faster in float32.
                slots = self.memory(words, state.memory)
            state.memory, memory = slots[:, -1], slots.flatten(2).flatten(0, 1)[kept]
        hidden = (words + self.positions.weight[state.length : state.length + tokens.shape[1]]).flatten(0, 1)[kept]
        mask = state.admit(tokens)
        for number, layer in enumerate(self.layers):
            hidden = layer(hidden, memory, valid, mask, state, number)
        # GPT-2's logits lie near -100, where bfloat16 cannot tell them apart.
        with torch.autocast(hidden.device.type, enabled=False):
            return F.linear(self.final_norm(hidden.to(words.dtype)), self.embedding.weight)
