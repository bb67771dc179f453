"""A config as checkpoints store it. A checkpoint's id hashes this text, so a new field must leave it as it is."""

from typing import Any

import msgspec

from wordepth.config import ModelConfig

# Always stored. Any later field is stored only where it differs from its default, which therefore never changes.
_FORMAT_1_FIELDS = frozenset(
    """network text language latent_size text_noise depth_range log_depth_prior camera zoom_exponent oversampling
    min_brightness denoise generic_caption clip pretrained feature_size hidden timm_name patch taps lora_rank
    pixel_skip widths patches size width depths heads window stochastic_depth depth_width skips height focal""".split()  # noqa: SIM905
)
# What a ViT of format 1 has where its file does not say.
_FORMAT_1_VIT = {"type": "vit", "pixel_skip": False, "patches": {"low": 192, "medium": 300, "high": 588}}


def stored_config(config: ModelConfig) -> bytes:
    return msgspec.json.encode(_stored(config))


def read_config(text: str, version: int) -> ModelConfig:
    fields = msgspec.json.decode(text, type=dict[str, Any])
    network = fields.get("network", _FORMAT_1_VIT)
    if version == 1 and isinstance(network, dict) and network.get("type") == "vit":
        fields["network"] = _FORMAT_1_VIT | network
    return msgspec.convert(fields, ModelConfig)


def _stored(value: Any) -> Any:
    if not isinstance(value, msgspec.Struct):
        return value
    fields = {"type": tag} if (tag := value.__struct_config__.tag) else {}
    for field in msgspec.structs.fields(value):
        if field.name in _FORMAT_1_FIELDS or getattr(value, field.name) != field.default:
            fields[field.name] = _stored(getattr(value, field.name))
    return fields
