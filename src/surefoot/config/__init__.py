"""Settings: from arguments, then SUREFOOT_* variables, then surefoot.toml."""

from surefoot.config.loading import load_settings
from surefoot.config.sections import (
    CompareSettings,
    InjectSettings,
    ModelEntry,
    ProbeSettings,
    RedactSettings,
    Section,
    SteadySettings,
    StoreSettings,
)
from surefoot.config.settings import DEFAULT_EMBEDDER, CustomEmbedder, EmbedFunction, Settings

__all__ = [
    "DEFAULT_EMBEDDER",
    "CompareSettings",
    "CustomEmbedder",
    "EmbedFunction",
    "InjectSettings",
    "ModelEntry",
    "ProbeSettings",
    "RedactSettings",
    "Section",
    "Settings",
    "SteadySettings",
    "StoreSettings",
    "load_settings",
]
