"""What every torch model needs: a device, a private seed, and files that hold no pickle."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, replacing, write_json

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


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Fix the number of threads: it sets the order of sums, and so the last bits of every result."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
    weights = safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
    with replacing(folder / WEIGHTS_FILE) as draft:
        draft.write_bytes(weights)
        write_json(folder / SETTINGS_FILE, {"kind": kind, "kind_version": version, "settings": settings})


def load_model(folder: str | Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The settings and the tensors (on the CPU) that `save_model` wrote for this kind and version."""
    folder = Path(folder)
    try:
        document = read_json(folder / SETTINGS_FILE)
        tensors = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{folder} holds a {SETTINGS_FILE} that wardflow did not write.") from error
    except (OSError, ValueError, ConfigError, safetensors.SafetensorError) as error:
        raise ValueError(f"{folder} holds no readable {kind} model: {error}") from error
    if document.get("kind") != kind:
        raise ValueError(f"{folder} holds a model of another kind than {kind}.")
    if (saved := document["kind_version"]) != version:
        raise ValueError(
            f"The {kind} model in {folder} has format version {saved}, and this "
            f"release reads version {version}. Load it with the release that saved it, or train it again."
        )
    return document["settings"], tensors
