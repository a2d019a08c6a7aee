"""The transformer as OpenVINO graphs. It reads tokens of many prompts in one pass."""

import ctypes
import json
import mmap
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .operations import Weights, faster_products, number, op, ov, shaped
from .quantize import BLOCK, MIX, Matrix, mixed

# Each time the graph's buffers grow, they leave holes in the heap that no later one fits, of up to
# 300 MB. So they grow by this many tokens at a time, and the holes go back to the system.
_PAST_STEP = 64
# Passes of unlike sizes leave smaller holes. Giving those back after every pass costs time.
_TRIM_EVERY = 16


class Network:
    """Holds what `slots` tokens leave for later ones to attend to, and each one's last state."""

    def __init__(self, folder: Path, slots: int, threads: int) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._folder, self._config = folder, config
        self.thinks: bool = config["model_type"] == "smollm3"
        self._width: int = config["hidden_size"]
        self._heads: int = config["num_attention_heads"]
        self._groups: int = config["num_key_value_heads"]
        self._size = self._width // self._heads
        self._frequencies = config["rope_theta"] ** -(np.arange(0, self._size, 2) / self._size)
        self._mapped: list[Any] = []
        self._longest = self._untrimmed = 0
        self._core = ov.Core()
        self._core.set_property(
            "CPU",
            {
                "INFERENCE_NUM_THREADS": threads,
                "INFERENCE_PRECISION_HINT": "f32",
                "ENABLE_CPU_PINNING": False,
            },
        )
        self._products = faster_products(self._core)
        count: int = config["num_hidden_layers"]
        self._words, self._word_scales = self._matrix("words")
        self._head = self._head_graph()
        self._memory = np.zeros((count, slots, 2, self._groups, self._size), np.float16)
        self._states = np.zeros((slots, self._width), np.float32)
        self._body = self._body_graph(range(count))
        self._warm_up()

    def read(
        self,
        tokens: Sequence[int],
        positions: Sequence[int],
        slots: Sequence[int],
        past: Sequence[int],
        sees: NDArray[np.bool_],
    ) -> None:
        """Read tokens into their slots. `sees` has a row for each, over `past` and then `slots`."""
        angles = np.tile(np.outer(positions, self._frequencies), 2)[:, None]
        turns = [np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)]
        unseen = -len(past) % _PAST_STEP
        mask = np.where(np.pad(sees, ((0, 0), (unseen, 0))), np.float32(0), np.float32(-1e30))
        state = mixed(self._words[tokens] * self._word_scales[tokens])
        padded = [0] * unseen + list(past)
        earlier = [layer[padded] for layer in self._memory]
        state, *left = self._body.infer([state, mask, *turns, *earlier], True).values()
        for layer, new in zip(self._memory, left, strict=True):
            layer[slots] = new
        self._states[slots] = state
        self._untrimmed += 1
        if len(padded) > self._longest or self._untrimmed == _TRIM_EVERY:
            self._longest, self._untrimmed = max(self._longest, len(padded)), 0
            _trim_heap()

    def logits(self, slots: Sequence[int]) -> Matrix:
        """The scores of the token that follows each slot's."""
        return self._head.infer([self._states[slots]])[0]

    def _warm_up(self) -> None:
        """A graph's first run copies the weights into a layout of its own.

        The files' pages are let go meanwhile, or the model would be in memory twice.
        """
        with ThreadPoolExecutor(1) as thread:
            runs: list[Future[Any]] = [
                thread.submit(self.read, [0], [0], [0], [], np.ones((1, 1), bool)),
                thread.submit(self.logits, [0]),
            ]
            waiting = True
            while waiting:
                waiting = bool(wait(runs, timeout=0.05).not_done)
                for each in self._mapped if hasattr(mmap, "MADV_DONTNEED") else ():
                    each.base.madvise(mmap.MADV_DONTNEED)
        for run in runs:
            run.result()

    def _compiled(self, outputs: list[Any], inputs: list[Any]) -> Any:
        return self._core.compile_model(ov.Model(outputs, inputs), "CPU").create_infer_request()

    def _head_graph(self) -> Any:
        state = op.parameter([-1, self._width], np.float32)
        gain = op.constant(np.load(self._folder / "norm.npy"))
        return self._compiled(self._linear(self._normed(state) * gain, "words"), [state])

    def _body_graph(self, layers: range) -> Any:
        first, mask = (op.parameter([-1, last], np.float32) for last in (self._width, -1))
        cos, sin = (op.parameter([-1, 1, self._size], np.float32) for _ in range(2))
        earlier = [op.parameter([-1, 2, self._groups, self._size], np.float16) for _ in layers]
        state, left = first, list[Any]()
        for layer, past in zip(layers, earlier, strict=True):
            attended, new = self._attention(layer, self._normed(state), past, mask, cos, sin)
            state = state + self._linear(attended, f"{layer}-attended")[0]
            gate, up = self._linear(self._normed(state), f"{layer}-gate", f"{layer}-up")
            state = state + self._linear(op.swish(gate) * up, f"{layer}-down")[0]
            left.append(op.convert(new, np.float16))
        return self._compiled([state, *left], [first, mask, cos, sin, *earlier])

    def _attention(
        self, layer: int, rows: Any, past: Any, mask: Any, cos: Any, sin: Any
    ) -> tuple[Any, Any]:
        """What each token takes from those it sees, and its own keys and values."""
        heads, groups, size = self._heads, self._groups, self._size
        found = shaped(self._linear(rows, f"{layer}-attention")[0], 0, -1, size)
        placed, values = op.variadic_split(found, 1, [heads + groups, groups]).outputs()
        if "no_rope_layers" not in self._config or self._config["no_rope_layers"][layer]:
            first, second = op.split(placed, 2, 2).outputs()
            turned = op.concat([op.negative(second), first], 2)
            placed = op.multiply(placed, cos) + turned * sin
        queries, keys = op.variadic_split(placed, 1, [heads, groups]).outputs()
        new = shaped(op.concat([keys, values], 1), -1, 2, groups, size)
        known = op.transpose(op.concat([op.convert(past, np.float32), new], 0), [1, 2, 0, 3])
        attended = op.scaled_dot_product_attention(
            op.transpose(shaped(queries, -1, groups, heads // groups, size), [1, 2, 0, 3]),
            *(shaped(half, groups, 1, -1, size) for half in op.split(known, 0, 2).outputs()),
            op.unsqueeze(mask, [0, 1]),
        )
        return shaped(op.transpose(attended, [2, 0, 1, 3]), -1, self._width), new

    def _normed(self, state: Any) -> Any:
        mean = op.reduce_mean(state * state, [1], True)
        return state / op.sqrt(mean + number(self._config["rms_norm_eps"]))

    def _linear(self, rows: Any, *names: str) -> list[Any]:
        """The rows times each matrix. Scaled to fill 8 bits, they multiply as whole numbers."""
        matrices = [self._matrix(name) for name in names]
        rows = op.matmul(shaped(rows, -1, BLOCK), op.constant(MIX), False, False)
        rows = shaped(rows, -1, matrices[0][0].shape[1])
        step = op.reduce_max(op.absolute(rows), [1], True) * number(1 / 127) + number(1e-12)
        return [each * step for each in self._products(rows / step, matrices)]

    def _matrix(self, name: str) -> Weights:
        self._mapped.append(np.load(self._folder / f"{name}.npy", mmap_mode="c"))
        return self._mapped[-1], np.load(self._folder / f"{name}-scales.npy")


def _trim_heap() -> None:
    """Only glibc has this call."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
