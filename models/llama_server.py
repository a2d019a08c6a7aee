"""The child process that serves one GGUF file on loopback.

It reads its settings as one JSON line, prints its address, and lives until its standard input
closes. So it ends with its parent, even when the parent is killed.
"""

import json
import os
import sys
from typing import Any


def main() -> None:
    import xllamacpp

    llama: Any = xllamacpp
    settings = json.loads(sys.stdin.readline())
    params = llama.CommonParams()
    params.model.path = settings["path"]
    params.api_keys = [settings["key"]]
    params.hostnames = ["127.0.0.1"]
    params.n_ctx = settings["context_tokens"]
    params.n_parallel = settings["slots"]
    params.kv_unified = True
    params.cache_ram_mib = 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # Mapped weights are repacked for the CPU, and would then be in memory twice.
    params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.ui = False
    params.verbosity = 1
    server = llama.Server(params)
    print(json.dumps({"address": server.listening_address}), flush=True)
    sys.stdin.read()
    # The server's own shutdown waits for replies that nobody is left to read.
    os._exit(0)


if __name__ == "__main__":
    main()
