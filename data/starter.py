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

[tune]
{tune}"""
TUNE = """\
# max_rounds = 3    # the draft, and then rounds that mend it
# min_recall = 0.7    # the least share of good outputs that a tuned judge must pass
"""
SHORT_TUNE = """\
max_rounds = 1    # the draft is enough for this example, and keeps the tune short
"""
