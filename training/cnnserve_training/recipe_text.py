"""The recipe that a card records, as TOML."""

from typing import Any

import tomlkit

from cnnserve.card import Card
from cnnserve.errors import UsageError

_NAMES_FROM_THE_DATA = {"channel_names", "any_lone_channel"}  # with them, `--column` need not be repeated


def recipe_text(card: Card) -> str:
    recorded: dict[str, Any] = dict(card.provenance.recipe or {})
    if not (recorded.get("layers") or recorded.get("pretrained")):
        raise UsageError(
            "the model has no recipe: it was imported or continued, or its network is a program's own module"
        )
    recorded["input"] = recorded["input"] | card.input.model_dump(
        mode="json", include=_NAMES_FROM_THE_DATA, exclude_defaults=True
    )
    recorded |= {"description": card.description, "classes": len(card.labels), "background": card.background}
    layers = tomlkit.array().multiline(True)
    layers.extend(_without_nulls(recorded.pop("layers", [])))
    fields = _without_nulls(recorded) | ({"layers": layers} if layers else {})
    return f"# cnnserve train THIS_FILE --data DATA --seed {card.provenance.seed or 0}\n{tomlkit.dumps(fields)}"


def _without_nulls(value: Any) -> Any:
    """TOML has none: a key that is left out means the same."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
