"""Starting points for `driftbell init`. Capitals mark what a user must fill in."""

from dataclasses import dataclass

from monitor.config.endpoint import Api


@dataclass(frozen=True)
class Preset:
    api: Api
    base_url: str
    model: str
    key_variable: str | None = None


PRESETS: dict[str, Preset] = {
    "openai": Preset("openai", "https://api.openai.com/v1", "gpt-5.1", "OPENAI_API_KEY"),
    "azure": Preset(
        "openai", "https://RESOURCE.openai.azure.com/openai/v1", "gpt-5.1", "AZURE_OPENAI_API_KEY"
    ),
    "anthropic": Preset(
        "anthropic", "https://api.anthropic.com/v1", "claude-sonnet-4-6", "ANTHROPIC_API_KEY"
    ),
    "gemini": Preset(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini-3.8-flash",
        "GEMINI_API_KEY",
    ),
    "kimi": Preset("openai", "https://api.moonshot.ai/v1", "kimi-k3", "MOONSHOT_API_KEY"),
    "deepseek": Preset("openai", "https://api.deepseek.com", "deepseek-v4-pro", "DEEPSEEK_API_KEY"),
    "openrouter": Preset(
        "openai", "https://openrouter.ai/api/v1", "moonshotai/kimi-k3", "OPENROUTER_API_KEY"
    ),
    "groq": Preset(
        "openai", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "GROQ_API_KEY"
    ),
    "vllm": Preset("openai", "http://127.0.0.1:8000/v1", "MODEL"),
    "ollama": Preset("openai", "http://127.0.0.1:11434/v1", "llama3.2"),
    "llama.cpp": Preset("openai", "http://127.0.0.1:8080/v1", "default"),
}
