"""Inspect tasks."""

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ModelCost, ModelInfo, set_model_info
from inspect_ai.scorer import Score, choice, includes, mean, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice, system_message

for name, price in (("small", 1000), ("judge", 100)):
    cost = ModelCost(input=price, output=2 * price, input_cache_write=0, input_cache_read=0)
    set_model_info(f"openai-api/local/{name}", ModelInfo(cost=cost))

CAPITALS = {"France": "Paris", "Peru": "Lima", "Chad": "N'Djamena", "Tuvalu": "Funafuti"}


def questions(*lands):
    return [
        Sample(
            f"What is the capital of {land}?",
            target=CAPITALS.get(land, "none"),
            metadata={"category": "europe" if land == "France" else "elsewhere"},
        )
        for land in lands
    ]


@task
def capitals(system="Be brief.", backwards=False):
    samples = questions(*CAPITALS, "Atlantis")
    solver = [system_message(system), generate()]
    return Task(samples[::-1] if backwards else samples, solver=solver, scorer=includes())


@task
def choices(seed=1):
    cities = ["Paris", "Lima", "Oslo", "Rome"]
    dataset = MemoryDataset(
        [
            Sample("Which is in France?", choices=cities, target="A"),
            Sample("Which is in Peru?", choices=cities, target="B"),
        ]
    )
    dataset.shuffle_choices(seed=seed)
    return Task(dataset, solver=multiple_choice(), scorer=choice())


@scorer(metrics={"*": [mean()]})
def style():
    async def score(state, target):
        if "Chad" in state.input_text:
            raise ValueError("the scorer broke")
        tone = float("nan") if "Peru" in state.input_text else 1
        return Score(value={"brevity": 0.75, "tone": tone})

    return score


@task
def judged():
    judge = model_graded_qa(model="openai-api/local/judge")
    return Task(questions("France", "Peru", "Chad"), scorer=[includes(), judge, style()])


@task
def cached():
    return Task(questions("France"), solver=generate(cache=True), scorer=includes())


@task
def slow():
    return Task(questions("France", "Slowland"), scorer=includes())
