"""What this release has to know to open the runs of earlier ones."""

from collections.abc import Iterator, Mapping
from typing import Any

# Release 0.1.0 counted `without_manifest` among a run's settings, but left it out of the run's own config.
_WITHOUT_MANIFEST = (
    {"pretrained": None, "members": 1},
    {
        "image_model": None,
        "history_model": None,
        "decoder_model": None,
        "frozen": False,
        "image_config": {
            "model_type": "resnet",
            "embedding_size": 16,
            "hidden_sizes": [16, 32, 32],
            "depths": [1, 1, 1],
            "layer_type": "basic",
        },
        "history_config": {
            "model_type": "bert",
            "hidden_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "intermediate_size": 64,
        },
        "decoder_config": {"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 4},
        "image_size": 64,
        "image_stages": [-1],
        "image_grid": 4,
        "context_width": 32,
        "memory_width": 32,
        "tag_threshold": 0.5,
        "consensus_weight": 0.0,
        "min_tokens": 1,
        "learning_rate": 0.003,
        "tag_learning_rate": 0.003,
        "epochs": 20,
        "val_interval": 10,
    },
)


def as_recorded(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Each form in which a release has taken the fingerprint of these settings."""
    yield settings
    yield from ({**settings, "without_manifest": block} for block in _WITHOUT_MANIFEST)
