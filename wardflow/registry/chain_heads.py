"""The heads of the history and the prediction log, to be kept somewhere else.

A hash chain shows tampering only to somebody who holds its latest hash: whoever can edit the workspace can
also compute a new chain.
"""

from pathlib import Path
from typing import TypedDict

from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import read_json
from wardflow.registry.keys import SigningKey, is_signed, read_public_key
from wardflow.registry.prediction_log import LogHead, PredictionLog
from wardflow.registry.registry import Registry


class HistoryHead(TypedDict):
    entries: int
    hash: str | None


class Heads(TypedDict):
    history: HistoryHead
    predictions: LogHead


class SignedHeads(TypedDict):
    heads: Heads
    signature: str | None


def take_heads(registry: Registry, key_file: Path | None = None) -> SignedHeads:
    """The length and newest hash of both chains, signed if a private key is given."""
    history = registry.history
    heads: Heads = {
        "history": {"entries": len(history), "hash": history[-1]["hash"] if history else None},
        "predictions": PredictionLog(registry.workspace).head(),
    }
    return {"heads": heads, "signature": SigningKey(key_file).sign(heads) if key_file else None}


def read_heads(path: Path, public_key_file: Path | None) -> Heads:
    """The heads in a file, after checking its signature if a key is given."""
    try:
        kept = read_json(path)
        heads, signature = kept["heads"], kept["signature"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise ConfigError(f"{path} is not a file that `wardflow audit head` wrote.") from None
    if public_key_file is None and signature:
        raise ConfigError(f"{path} is signed. Give --public-key, so that the signature is checked.")
    if public_key_file and not is_signed(heads, signature, read_public_key(public_key_file)):
        raise VerificationFailed(f"{path} was changed, or was not signed with that key.")
    return heads


def head_faults(registry: Registry, heads: Heads) -> list[str]:
    """Check that the history and the log still begin with what they held when the heads were taken."""
    faults = []
    entries, batches = heads["history"]["entries"], heads["predictions"]["batches"]
    if entries and [entry["hash"] for entry in registry.history[entries - 1 : entries]] != [
        heads["history"]["hash"]
    ]:
        faults.append(
            f"registry/history.jsonl was rewritten or shortened: entry {entries} is not the one kept"
        )
    hashes = [link["hash"] for link in PredictionLog(registry.workspace).links()[batches - 1 : batches]]
    if batches and hashes != [heads["predictions"]["hash"]]:
        faults.append(f"data/predictions was rewritten or shortened: batch {batches} is not the one kept")
    return faults
