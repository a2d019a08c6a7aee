"""MLflow's MemAlign, for peers.py. It needs an environment of its own:

pip install mlflow==3.9.0 dspy==3.1.3 jinja2 onnxruntime

It reads a job as one line of JSON. It writes each request for the reflector as a line and reads the
reply, so that peers.py pays for it, caches it and counts it. Its last line is what it learned.
"""

import json
import os
import sys
from contextlib import redirect_stdout
from unittest.mock import patch

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_GENAI_OPTIMIZE_MAX_WORKERS": "1",
}

import dspy
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from mlflow import entities
from mlflow.genai.judges import make_judge
from mlflow.genai.judges.optimizers import MemAlignOptimizer
from mlflow.genai.judges.optimizers.memalign import utils
from tokenizers import Tokenizer

EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"


def embedder() -> dspy.Embedder:
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDINGS, "tokenizer.json"))
    tokenizer.no_padding()
    network = onnxruntime.InferenceSession(hf_hub_download(EMBEDDINGS, "onnx/model.onnx"))

    def embedded(text):
        ids = np.array([tokenizer.encode(text).ids])
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return network.run(None, given)[0][0].mean(axis=0)

    return dspy.Embedder(lambda texts: np.array([embedded(t) for t in texts]), caching=False)


def reflector(messages, response_format):
    asked = {"messages": messages, "schema": response_format.model_json_schema()}
    print(json.dumps(asked), file=sys.__stdout__, flush=True)
    return [json.loads(input())]


def learned(job):
    """Its guidelines, and for each item the training rows that it would show the judge."""
    traces = [entities.Trace.from_dict(each) for each in job["traces"]]
    for feedback in (trace.info.assessments[0] for trace in traces):
        # In the guideline's words, and not as true or false.
        feedback.value = "PASS" if feedback.value else "FAIL"
    instructions = job["guideline"] + "\n{{ inputs }}" * job["has_context"] + "\n{{ outputs }}"
    # The models' names are only labels: the patches below answer in their place.
    judge = make_judge("label", instructions, "openai:/judge", feedback_value_type=str)
    with (
        patch.object(utils, "construct_dspy_lm", lambda _: reflector),
        patch.object(dspy, "Embedder", return_value=embedder()),
    ):
        aligned = MemAlignOptimizer("openai:/reflector").align(judge, traces)
    memory, places = aligned._episodic_memory, {t.info.trace_id: n for n, t in enumerate(traces)}
    found = (
        utils.retrieve_relevant_examples(aligned._retriever, memory, item, aligned._base_signature)
        for item in job["items"]
    )
    return {
        "guidelines": [each.guideline_text for each in aligned._semantic_memory],
        "nearest": [[places[trace] for _, trace in some] for some in found],
    }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = learned(json.loads(input()))
    print(json.dumps(result))
