"""Short digests, for ids, signatures and cache keys."""

import hashlib
import json


def fingerprint(value: object) -> str:
    """A short, stable digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
