import typer

from undersight.defects.recipe.training import train_detector
from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch

if __name__ == "__main__":
    torch.set_flush_denormal(True)  # subnormal numbers slow the CPU down; this is process-wide
    typer.run(train_detector)
