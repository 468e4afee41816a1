"""An endless, seeded sequence of training batches from specimens that are solved as it goes."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from undersight.defects.recipe.acquisition import acquire_batch
from undersight.defects.recipe.sampling import BatchSampler
from undersight.defects.recipe.specimens import SolvedSpecimens, generate_specimens
from undersight.defects.recipe.timing import sample_timing

# Frame sides over the specimen's, with the fraction of batches. Batches have equal pixel counts.
_FRAME_SCALES = {0.75: 0.15, 1.0: 0.65, 2.0: 0.2}
_TRANSMISSION_TIMING_FRACTION = 0.1


@dataclass(frozen=True)
class BatchSettings:
    """Specimens are solved in chunks; a batch draws on one of the latest ``pool_chunks``."""

    size: int = 128
    batch_size: int = 128
    chunk_size: int = 384
    steps_per_chunk: int = 160
    pool_chunks: int = 20
    timing_count: int = 4000


class DefectBatches:
    """Call it with a step. The batch depends on the seed and the step alone."""

    def __init__(self, settings: BatchSettings, seed: int, device: torch.device) -> None:
        self.settings, self.seed, self.device = settings, seed, device
        self.chunks: dict[int, SolvedSpecimens] = {}
        rng = np.random.default_rng(seed)
        self.transmission_count = max(1, int(_TRANSMISSION_TIMING_FRACTION * settings.timing_count))
        timings = [
            sample_timing(rng, index < self.transmission_count)
            for index in range(settings.timing_count)
        ]
        self.timings = {
            name: torch.as_tensor(np.array([timing[name] for timing in timings]), device=device)
            for name in timings[0]
        }

    def _make_generator(self, *keys: int) -> torch.Generator:
        state = np.random.SeedSequence([self.seed, *keys]).generate_state(1)[0]
        return torch.Generator(self.device).manual_seed(int(state))

    def _get_chunk(self, index: int) -> SolvedSpecimens:
        if index not in self.chunks:
            for expired in [k for k in self.chunks if k <= index - self.settings.pool_chunks]:
                del self.chunks[expired]
            generator = self._make_generator(0, index)
            self.chunks[index] = generate_specimens(
                self.settings.chunk_size, self.settings.size, generator
            )
        return self.chunks[index]

    def build_batch(self, chunk_index: int, step: int) -> dict[str, Tensor]:
        """Return a batch from one chunk. Training never draws on chunk 0, which validates."""
        settings, rng = self.settings, np.random.default_rng([self.seed, 1, chunk_index, step])
        scale = rng.choice(list(_FRAME_SCALES), p=list(_FRAME_SCALES.values()))
        size = int(scale * settings.size) // 16 * 16
        count = min(max(int(settings.batch_size / scale**2), 1), settings.chunk_size)
        sampler = BatchSampler(count, size, self._make_generator(1, chunk_index, step))
        chunk = self._get_chunk(chunk_index)
        indices = torch.randperm(settings.chunk_size, **sampler.options)[:count]
        specimens = SolvedSpecimens(
            *(getattr(chunk, field.name)[indices] for field in fields(chunk))
        )
        timing_indices = torch.where(
            specimens.is_transmission,
            sampler.sample_uniform(0, self.transmission_count - 0.5),
            sampler.sample_uniform(self.transmission_count, settings.timing_count - 0.5),
        )
        timing = {
            name: values[timing_indices.long().flatten()] for name, values in self.timings.items()
        }
        return acquire_batch(specimens, timing, sampler)

    def __call__(self, step: int) -> dict[str, Tensor]:
        newest = 3 + step // self.settings.steps_per_chunk
        oldest = max(1, newest - self.settings.pool_chunks + 1)
        chunk_index = np.random.default_rng([self.seed, 2, step]).integers(oldest, newest + 1)
        return self.build_batch(int(chunk_index), step)
