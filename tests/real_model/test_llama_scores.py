"""Opt-in: a swap of weights, seen by scores against the model's own recorded replies."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

from tests.real_model import test_llama
from tests.real_model.test_llama import MODELS, llama
from tests.waiting import free_port

pytestmark = test_llama.pytestmark

TOPICS = (
    *("rain", "bread", "a volcano", "a library", "the moon", "a bicycle", "honey", "a river"),
    *("a violin", "sleep", "a map", "glass", "a desert", "coffee", "a bridge", "a whale", "salt"),
    *("a clock", "a forest", "money", "a camera", "snow", "a hospital", "chess", "a battery"),
    *("an island", "wool", "a telescope", "a poem", "fire", "a train", "cheese", "a rainbow"),
    *("a spider", "a museum", "paper", "a magnet", "a garden", "thunder", "an umbrella"),
)
BASELINE_RUNS, MOST_RUNS = 5, 10
EMBEDDINGS = "minilm"  # similarity is scored too, if the folder has this model


def test_a_silent_swap_opens_an_incident_about_a_score(project):
    prompts = ({"input": f"Describe {topic} in one short sentence."} for topic in TOPICS)
    (project.folder / "open.jsonl").write_text("\n".join(map(json.dumps, prompts)))
    port, embeddings_port = free_port(), free_port()
    project.endpoint.update(base_url=f"http://127.0.0.1:{port}/v1", model="smol", concurrency=1)
    graders = ["f1"]

    def run():
        finished = json.loads(project.cli("run", "m", "--json").out)
        print(finished["verdict"], finished["scores"])
        return [one for one in project.json("incidents") if one["metric"] == "score"]

    with ExitStack() as stack:
        if Path(MODELS, f"{EMBEDDINGS}.gguf").exists():
            stack.enter_context(llama(EMBEDDINGS, embeddings_port, "--embeddings", "-c", "512"))
            url = f"http://127.0.0.1:{embeddings_port}/v1"
            project.config["endpoints"]["embed"] = {"base_url": url, "model": EMBEDDINGS}
            graders.append({"type": "similarity", "endpoint": "embed"})
        # A reply that is cut off is not recorded, so each ends with its first sentence.
        params = {"temperature": 0, "max_tokens": 40, "stop": [".", "\n"]}
        with llama("Q8_0", port):
            project.save(evalset={"cases": "open.jsonl", "grader": graders}, params=params)
            assert project.json("evalset", "record", "m", "-o", "kept.jsonl")["cases"] >= 30
            project.save(
                evalset={"cases": "kept.jsonl", "grader": graders},
                params=params | {"temperature": 0.3},
            )
            for _ in range(BASELINE_RUNS):
                assert run() == []
        with llama(os.environ.get("DRIFTBELL_TEST_WORSE", "Q4_0"), port):
            for _ in range(MOST_RUNS):
                if incidents := run():
                    break
    runs = len(project.json("history")) - BASELINE_RUNS
    print(f"{runs} runs after the swap:", [one["evidence"]["measure"] for one in incidents])
    assert incidents
