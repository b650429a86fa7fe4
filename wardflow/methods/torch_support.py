"""What every torch model needs: a device, a private seed, and files that hold no pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

SETTINGS_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


def choose_device(device: str | None = None) -> torch.device:
    """The named device. `None` or "auto" gives a GPU when there is one."""
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError:
        raise ValueError(f"Unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.") from None
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"This machine has no device {device!r}. Use 'auto' or 'cpu'.")
    return chosen


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        # torch.manual_seed would also reseed every GPU, including those that were not forked.
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def copy_state(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A checkpoint that later training cannot change: `state_dict` alone returns references."""
    return {name: tensor.detach().clone() for name, tensor in module.state_dict().items()}


def save_model(
    folder: str | Path,
    kind: str,
    version: int,
    settings: Mapping[str, Any],
    tensors: Mapping[str, torch.Tensor],
) -> None:
    """Write `settings` as JSON and `tensors` as safetensors. Equal input gives equal bytes."""
    folder = Path(folder)
    document = {"kind": kind, "format_version": version, "settings": settings}
    text = json.dumps(document, indent=2, sort_keys=True, allow_nan=False) + "\n"
    weights = safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS_FILE).write_bytes(weights)
    (folder / SETTINGS_FILE).write_text(text, encoding="utf-8")


def load_model(folder: str | Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The settings and the tensors (on the CPU) that `save_model` wrote for this kind and version."""
    folder = Path(folder)
    try:
        document = json.loads((folder / SETTINGS_FILE).read_text(encoding="utf-8"))
        tensors = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"{folder} holds no readable {kind} model: {error}") from error
    if not isinstance(document, dict) or document.get("kind") != kind:
        raise ValueError(f"{folder} holds a model of another kind than {kind}.")
    if document.get("format_version") != version:
        raise ValueError(
            f"The {kind} model in {folder} has format version {document.get('format_version')}, and this "
            f"release reads version {version}. Load it with the release that saved it, or train it again."
        )
    return document["settings"], tensors
