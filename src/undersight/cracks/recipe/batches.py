"""Training batches: worker processes render examples, and each is reused a few times."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from undersight.cracks.recipe.examples import ExampleGenerator
from undersight.cracks.recipe.fields import SIDE
from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch

TensorBatch = dict[str, torch.Tensor]

_REPLAY_CHUNKS = 600
_worker_tasks: list[Callable[[int], None]] = []


@dataclass(frozen=True)
class BatchShape:
    """``size`` crops of ``side_px``, of which ``new_count`` are newly rendered."""

    size: int
    new_count: int
    side_px: int = SIDE


def split_examples(examples: torch.Tensor) -> TensorBatch:
    """Split uint8 (batch, rows, columns, 4) examples into the inputs of `CrackNet.losses`."""
    channels = examples.permute(0, 3, 1, 2)
    images = channels[:, :3].float().contiguous(memory_format=torch.channels_last)
    return {"images": images, "labels": channels[:, 3:].contiguous()}


@contextmanager
def open_batch_source(
    generator: ExampleGenerator, shape: BatchShape, seed: int, worker_count: int
) -> Iterator[Callable[[int], TensorBatch]]:
    """Start the workers, and yield a function from the step to its batch.

    Each step renders ``shape.new_count`` examples and samples the remainder from recent steps, in
    a random orientation and gamma. The workers pass examples through a memory-mapped file.
    """
    batch_size, chunk_size, slot_count = shape.size, shape.new_count, 3 * worker_count
    slot_shape = (slot_count, chunk_size, SIDE, SIDE, 4)
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        path = Path(directory) / "examples.npy"
        slots = np.lib.format.open_memmap(path, "w+", np.uint8, slot_shape)
        task = partial(_render_chunk, generator, path, seed)
        # A forked worker would wait forever for the threads of OpenCV's pool.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        pool = stack.enter_context(multiprocessing.Pool(worker_count, _start_worker, (task,)))
        device = torch.accelerator.current_accelerator(check_available=True)
        replay = torch.empty((_REPLAY_CHUNKS, *slot_shape[1:]), dtype=torch.uint8, device=device)
        pending = [pool.apply_async(_run_task, (index,)) for index in range(slot_count)]
        chunk_count = 0

        def get_batch(step: int) -> TensorBatch:
            nonlocal chunk_count
            slot, newest = chunk_count % slot_count, chunk_count % _REPLAY_CHUNKS
            pending[slot].get()
            replay[newest].copy_(torch.from_numpy(slots[slot]))
            pending[slot] = pool.apply_async(_run_task, (chunk_count + slot_count,))
            chunk_count += 1
            rng = np.random.default_rng([seed, step])
            stored_count = min(chunk_count, _REPLAY_CHUNKS) * chunk_size
            indices = torch.from_numpy(rng.integers(stored_count, size=batch_size - chunk_size))
            examples = torch.cat([replay[newest], replay.flatten(0, 1)[indices.to(device)]])
            top, left = rng.integers(SIDE - shape.side_px + 1, size=2).tolist()
            examples = examples[:, top : top + shape.side_px, left : left + shape.side_px]
            examples = examples.flip([axis for axis in (1, 2) if rng.random() < 0.5])
            batch = split_examples(examples.transpose(1, 2) if rng.random() < 0.5 else examples)
            gammas = rng.normal(0, 0.13, (batch_size, 1)) + rng.normal(0, 0.03, (batch_size, 3))
            exponents = torch.from_numpy(np.exp(gammas, dtype=np.float32)).to(device)
            batch["images"] = 255 * (batch["images"] / 255) ** exponents[..., None, None]
            return batch

        yield get_batch


def _start_worker(task: Callable[[int], None]) -> None:
    _worker_tasks.append(task)


def _run_task(chunk_index: int) -> None:
    _worker_tasks[-1](chunk_index)


def _render_chunk(generator: ExampleGenerator, path: Path, seed: int, chunk_index: int) -> None:
    slots = np.load(path, mmap_mode="r+")
    rng = np.random.default_rng([seed, chunk_index, 1])
    for example in slots[chunk_index % len(slots)]:
        example[:] = generator.render_example(rng)
