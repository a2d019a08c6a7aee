"""The engine of the embedded SmolLM3: OpenVINO on 8-bit weights, reading each prefix once."""
