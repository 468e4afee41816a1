"""Size limits. They exceed what cameras record, and reject a corrupt header before allocation."""

from undersight.core.errors import InputError, LimitError

MAX_FRAMES = 1_000_000
MAX_FRAME_PIXELS = 120_000_000
MAX_FINDINGS = 65_535  # labels.png has 16 bits
BLOCK_BYTES = 64 * 2**20  # how much of a lazy recording is decoded at a time


def check_shape(shape: tuple[int, ...], source: object = "the recording") -> None:
    """Raise ``InputError`` for a (frames, rows, columns) shape that is empty or exceeds a limit."""
    if len(shape) != 3 or min(shape) < 1:
        raise InputError(f"{source}: expected (frames, rows, columns), none zero, but got {shape}")
    frames, rows, columns = (int(length) for length in shape)
    if frames > MAX_FRAMES:
        raise LimitError(f"{source}: {frames:,} frames, but the limit is {MAX_FRAMES:,}")
    if rows * columns > MAX_FRAME_PIXELS:
        raise LimitError(
            f"{source}: frames of {columns:,}×{rows:,} pixels, "
            f"but the limit is {MAX_FRAME_PIXELS:,} pixels per frame"
        )
