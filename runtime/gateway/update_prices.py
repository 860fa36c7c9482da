"""Rewrites the built-in table of prices from two public catalogues.

Usage: update_prices.py PI_DATA LITELLM_JSON

PI_DATA is `dist/providers/data` in the npm package `@earendil-works/pi-ai`, and LITELLM_JSON is
`litellm/model_prices_and_context_window_backup.json` in the PyPI package `litellm`.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parent / "src/model/prices/table.txt"
# These make their models, so their price for a name is the one that counts.
PI_MAKERS = ["anthropic", "openai", "google", "deepseek", "mistral", "xai", "moonshotai", "zai"]
PI_HOSTS = ["amazon-bedrock", "google-vertex", "openrouter", "groq", "cerebras", "together"]
# pi lists these at the price of a later model.
PI_ALIASES = {"gemini-2.5-pro"}
LITELLM_PROVIDERS = {
    "anthropic",
    "bedrock_converse",
    "cerebras",
    "deepseek",
    "gemini",
    "groq",
    "mistral",
    "openai",
    "vertex_ai-anthropic_models",
    "vertex_ai-language-models",
    "xai",
}
# Such a model has rates that the table has no column for, or is no model at all.
LEFT_OUT = re.compile(r"image|audio|tts|realtime|live|voxtral|search|sonar|batch|^ft:|^openrouter/|^auto$|\*")
MILLION = 1_000_000


@dataclass
class Rates:
    """Dollars for a million tokens."""

    input: float
    output: float
    cached: float
    written: float

    def __str__(self) -> str:
        amounts = [self.input, self.output, self.cached or self.input, self.written or self.input]
        return " ".join(f"{amount:.6f}".rstrip("0").rstrip(".") for amount in amounts)


@dataclass
class Model:
    name: str
    rates: Rates
    window: int
    max_output: int
    long_above: int = 0
    long_rates: Rates | None = None

    def __str__(self) -> str:
        row = f"{self.name} {self.window} {self.max_output} {self.rates}"
        return f"{row} {self.long_above} {self.long_rates}" if self.long_rates else row

    def is_usable(self) -> bool:
        has_price = self.rates.input > 0 and self.rates.output > 0
        has_limits = self.window > 0 and self.max_output > 0
        is_priced = has_price or self.name.endswith(":free")
        return is_priced and has_limits and not LEFT_OUT.search(self.name.split("research/")[-1])


def pi_rates(cost: dict[str, Any]) -> Rates:
    return Rates(cost["input"], cost["output"], cost["cacheRead"], cost["cacheWrite"])


def pi_models(directory: Path, provider: str) -> Iterator[Model]:
    for entries in json.loads((directory / f"{provider}.json").read_text()).values():
        for entry in entries.values():
            if entry["type"] != "chat" or entry["id"] in PI_ALIASES:
                continue
            cost = entry["cost"]
            model = Model(entry["id"], pi_rates(cost), entry["contextWindow"], entry["maxTokens"])
            # Of several tiers, the dearest is charged from the lowest threshold.
            if tiers := cost.get("tiers"):
                model.long_above = min(tier["inputTokensAbove"] for tier in tiers)
                model.long_rates = pi_rates(max(tiers, key=lambda tier: tier["output"]))
            yield model


def litellm_rates(entry: dict[str, Any], suffix: str) -> Rates:
    def rate(key: str) -> float:
        return float(entry.get(key + suffix) or entry.get(key) or 0) * MILLION

    return Rates(
        rate("input_cost_per_token"),
        max(rate("output_cost_per_token"), rate("output_cost_per_reasoning_token")),
        rate("cache_read_input_token_cost"),
        rate("cache_creation_input_token_cost"),
    )


def litellm_models(path: Path) -> Iterator[Model]:
    for key, entry in json.loads(path.read_text()).items():
        provider = entry.get("litellm_provider")
        if provider not in LITELLM_PROVIDERS or entry.get("mode") not in ("chat", "responses"):
            continue
        name = key.removeprefix(provider.split("-")[0] + "/")
        if name.startswith("bedrock/"):
            continue
        window = int(entry.get("max_input_tokens") or 0)
        max_output = int(entry.get("max_output_tokens") or 0)
        model = Model(name, litellm_rates(entry, ""), window, max_output)
        for field in entry:
            if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", field):
                model.long_above = int(tier[2]) * 1_000
                model.long_rates = litellm_rates(entry, tier[1])
        yield model


def merge(sources: list[list[Model]]) -> list[Model]:
    """Takes each price from the first source that has it, and the dearest within a source."""
    table: dict[str, Model] = {}
    for source in sources:
        usable = [model for model in source if model.is_usable()]
        for model in sorted(usable, key=lambda model: -model.rates.output):
            chosen = table.setdefault(model.name, model)
            chosen.window = max(chosen.window, model.window)
            if chosen.long_rates is None and str(chosen.rates) == str(model.rates):
                chosen.long_above = model.long_above
                chosen.long_rates = model.long_rates
    return sorted(table.values(), key=lambda model: model.name)


def main(pi_data: Path, litellm_json: Path) -> None:
    makers = [model for name in PI_MAKERS for model in pi_models(pi_data, name)]
    hosts = [model for name in PI_HOSTS for model in pi_models(pi_data, name)]
    models = merge([makers, hosts + list(litellm_models(litellm_json))])
    heading = (
        f"# List prices in US dollars for a million tokens, as of {datetime.now(UTC):%B %Y}.\n"
        "# update_prices.py writes this file. A second set of rates applies to the whole of a call\n"
        "# whose input is above its threshold.\n"
        "#\n"
        "# model window max_output input output cached written [above input output cached written]\n"
    )
    TABLE.write_text(heading + "".join(f"{model}\n" for model in models))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
