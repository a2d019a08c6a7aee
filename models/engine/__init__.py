"""The engine of the SmolLM checkpoints: OpenVINO on 8-bit weights, reading each prefix once."""
