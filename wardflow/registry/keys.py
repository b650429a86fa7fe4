"""Ed25519 signatures on JSON, through the cryptography library.

A public key is written as the one line of base64 inside its PEM file, in params.yaml and in the history alike.
"""

import json
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from wardflow.core.errors import ConfigError


class SigningKey:
    """A private key from a PEM file."""

    def __init__(self, path: Path) -> None:
        self._key = _load(
            path, lambda text: serialization.load_pem_private_key(text, None), Ed25519PrivateKey
        )
        self.public = _line(self._key.public_key())

    def sign(self, content: Mapping[str, object]) -> str:
        return self._key.sign(_message(content)).hex()


def read_public_key(path: Path) -> str:
    return _line(_load(path, serialization.load_pem_public_key, Ed25519PublicKey))


def is_signed(content: Mapping[str, object], signature: str, public_key: str) -> bool:
    """Whether that key signed this content. A key or a signature that is malformed did not."""
    try:
        key = serialization.load_der_public_key(b64decode(public_key))
        if not isinstance(key, Ed25519PublicKey):
            return False
        key.verify(bytes.fromhex(signature), _message(content))
    except (InvalidSignature, ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return True


def _message(content: Mapping[str, object]) -> bytes:
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()


def _line(key: Ed25519PublicKey) -> str:
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return pem.decode().splitlines()[1]


def _load(path: Path, load: Any, kind: type) -> Any:
    try:
        key = load(path.read_bytes())
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, kind):
        half = "private" if kind is Ed25519PrivateKey else "public"
        raise ConfigError(f"{path} is not an Ed25519 {half} key in PEM form, without a passphrase.")
    return key
