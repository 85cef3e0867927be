"""Starting points for `driftbell init`. Capitals mark what a user must fill in."""

from dataclasses import dataclass

from monitor.config.endpoint import Api


@dataclass(frozen=True)
class Preset:
    api: Api
    base_url: str
    model: str
    key_variable: str | None = None
    auth: tuple[str, ...] = ()  # lines of YAML; the secret is among them, so there is no api_key
    notes: tuple[str, ...] = ()  # comments for the file
    extra: str | None = None  # what must be installed


@dataclass(frozen=True)
class ApplicationPreset:
    api: Api
    key: str  # of the setting that says where the application is
    example: str | list[str]
    lines: tuple[str, ...]


GPT = "gpt-6.2-sol"
AZURE = "https://RESOURCE.openai.azure.com/openai/v1"
DEPLOYMENT = "The model is the name of your deployment."
VERTEX = "https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global"
GOOGLE = ("auth: {type: google}   # default credentials, or add credentials_file: key.json",)
REGIONAL = (
    "For one region: https://REGION-aiplatform.googleapis.com/v1/projects/PROJECT/locations/REGION"
)
ENTRA = (
    "auth:",
    "  type: oauth2",
    "  token_url: https://login.microsoftonline.com/TENANT/oauth2/v2.0/token",
    "  client_id: CLIENT_ID",
    "  client_secret: ${AZURE_CLIENT_SECRET}",
    "  scope: https://cognitiveservices.azure.com/.default",
)

PRESETS: dict[str, Preset | ApplicationPreset] = {
    # Current GPT models refuse tools on the Chat API while they reason.
    "openai": Preset("openai-responses", "https://api.openai.com/v1", GPT, "OPENAI_API_KEY"),
    "azure": Preset("openai-responses", AZURE, GPT, "AZURE_OPENAI_API_KEY", notes=(DEPLOYMENT,)),
    "azure-entra": Preset(
        "openai-responses", AZURE, GPT, "AZURE_CLIENT_SECRET", ENTRA, notes=(DEPLOYMENT,)
    ),
    "bedrock": Preset(
        "bedrock",
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        "global.anthropic.claude-sonnet-4-6",
        "AWS_BEARER_TOKEN_BEDROCK",
        notes=("To sign in with IAM, replace api_key with:", "auth: {type: aws}"),
        extra="aws",
    ),
    "vertex": Preset(
        "gemini", VERTEX, "gemini-3.8-flash", auth=GOOGLE, notes=(REGIONAL,), extra="google"
    ),
    "vertex-claude": Preset(
        "anthropic", VERTEX, "claude-sonnet-4-6", auth=GOOGLE, notes=(REGIONAL,), extra="google"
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
    "litellm": Preset(
        "openai",
        "http://127.0.0.1:4000/v1",
        "MODEL",
        "LITELLM_API_KEY",
        notes=("The model is a model_name in the proxy's config.",),
    ),
    "vllm": Preset("openai", "http://127.0.0.1:8000/v1", "MODEL"),
    "ollama": Preset("openai", "http://127.0.0.1:11434/v1", "llama3.2"),
    "llama.cpp": Preset("openai", "http://127.0.0.1:8080/v1", "default"),
    "http": ApplicationPreset(
        "http",
        "url",
        "https://HOST/ask",
        (
            'body: {question: "{{conversation}}"}   # or {{input}}, {{session}}, a case\'s field',
            "reply: {text: answer}   # JMESPath; for a stream, `delta` in place of `text`",
            '# headers: {Authorization: "Bearer ${APP_TOKEN}"}',
        ),
    ),
    "command": ApplicationPreset(
        "command",
        "command",
        ["PROGRAM", "--print"],
        ("# The program reads the prompt on stdin and writes the reply on stdout, with no shell.",),
    ),
}
