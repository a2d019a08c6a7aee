"""How fast each engine reads SmolLM3's prompts, on the bundled example's rows.

python benchmarks/engines.py rart | torch | PATH.gguf

Each row is one request with a reply of one token, so the time is nearly all reading.
The rows share no prefix. `torch` needs torch and transformers, and reads
all rows as one batch in bfloat16.
"""

import json
import resource
import sys
import time
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM3-3B"
LABELS = Path(__file__).parent.parent / "data/examples/recommendations/labels.jsonl"
WARM, TIMED = 2, 10


def texts() -> list[str]:
    rows = [json.loads(line) for line in LABELS.read_text(encoding="utf-8").splitlines()]
    return [f"{row['output']}\n{row['context']}\nIs it sound?" for row in rows[::30]]


def checkpoint() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, "config.json")).parent


def through_rart(name: str):
    from dspy import lm15

    from rart.data.models import ModelSettings
    from rart.models.local import LocalRoute
    from rart.models.loop import run, run_each

    route = LocalRoute(ModelSettings(name=name), Path())

    async def read(text):
        turn, config = lm15.Message.user(text), lm15.Config(max_tokens=1)
        return await route.send(lm15.Request(model=name, messages=(turn,), config=config))

    try:
        for some in (texts()[:WARM], texts()[WARM : WARM + TIMED]):
            began = time.monotonic()
            tokens = sum(each.usage.input_tokens for each in run_each(read, some, TIMED, ""))
        return tokens, time.monotonic() - began
    finally:
        run(route.close())


def pytorch():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(checkpoint(), dtype=torch.bfloat16)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint(), padding_side="left")
    for some in (texts()[:WARM], texts()[WARM : WARM + TIMED]):
        batch = tokenizer(some, return_tensors="pt", padding=True)
        began = time.monotonic()
        with torch.no_grad():
            network(**batch, logits_to_keep=1)
    # Padding costs as much as text, and packing the rows would avoid it.
    return batch["input_ids"].numel(), time.monotonic() - began


if __name__ == "__main__":
    gguf = sys.argv[1].endswith(".gguf")
    name = f"local/{sys.argv[1] if gguf else MODEL}"
    tokens, seconds = pytorch() if sys.argv[1] == "torch" else through_rart(name)
    whose = resource.RUSAGE_CHILDREN if gguf else resource.RUSAGE_SELF
    peak = resource.getrusage(whose).ru_maxrss * 1024 / 1e9
    print(f"{sys.argv[1]}: {tokens} tokens, {tokens / seconds:.0f} a second, {peak:.1f} GB")
