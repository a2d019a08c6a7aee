"""The `rart.toml` that a new project gets."""

STARTER = """\
format = 1
name = {name}    # names this project's runs and versions in MLflow; keep it

[model]
name = "local/HuggingFaceTB/SmolLM3-3B"    # the embedded model: no key, but slow

# [model.judge]    # or meta_judge, reflector or generator; keys left out come from [model]
# name = "openai/my-model"
# base_url = "http://127.0.0.1:8000/v1"    # vLLM, Ollama or another OpenAI-style server
# api_key_env = "MY_KEY"    # the variable that holds the key

# [model.others.cheap]    # a model to try: rart evaluate --model cheap
# name = "openai/my-small-model"
# price = {{ input = 0.1, output = 0.4 }}    # dollars for a million tokens

# [criteria.faithful]    # optional: guidelines/faithful.md alone makes a PASS/FAIL criterion
# inputs = ["question", "passages", "answer"]    # the fields to read, if not context and output
# scale = ["Wrong", "Partly right", "Right"]    # grades, worst first; or "pairwise"
# pass_from = "Right"    # the lowest grade that the gate lets through

[monitor]
rule = "paired"    # which rule decides on drift; "band" raises far more false alarms

[tune]
{tune}"""
TUNE = """\
form = "auto"    # ask each clause alone, if that is clearly better than the whole rubric
calibrate = true    # fit cutoffs, if the model gives probabilities
cross_validate_under = 150    # with fewer labels, measure a tune by cross-validation
max_rounds = 8
patience = 2    # stop after this many rounds in a row with no gain
min_recall = 0.7
targets = { specificity = 0.95, recall = 0.9, reason_agreement = 0.9 }
"""
SHORT_TUNE = """\
form = "auto"
calibrate = true
max_rounds = 1    # for each form. One is enough for this example, and keeps the tune short
"""
