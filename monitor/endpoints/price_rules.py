"""What providers charge beyond the list that genai-prices bundles."""

import re

STANDARD_TIERS = ("auto", "default", "standard", "standard_only", "on_demand")
# Times the standard price, by provider, for a model whose own tiers are not listed. They are what
# nearly all of each provider's models have in LiteLLM's table.
TIER_FACTORS = {
    "google": {"priority": 1.8, "flex": 0.5},
    "aws": {"priority": 1.75, "flex": 0.5},
    "azure": {"priority": 2.0, "flex": 0.5},
}
LONG_CACHE_WRITE = 2.0  # times the price of input, where it is not listed
# A pattern for the address, one for the listed model, and what a region adds to the price.
REGIONS = (
    (r"/locations/(?!global\b)", r"claude-(\w+-4-[5-9]|\w+-[5-9])", 1.1),
    (r"/locations/(?!global\b)", r"gemini-(3\.[5-9]|[4-9])", 1.1),
    (r"//(mtls-)?(us|eu)\.api\.openai\.com", r"gpt-(5\.[4-9]|[6-9])", 1.1),
)


def regional_factor(url: str, model: str) -> float:
    for address, models, factor in REGIONS:
        if re.search(address, url) and re.match(models, model):
            return factor
    return 1.0
