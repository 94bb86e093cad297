"""What the store keeps of one fit."""

from dataclasses import dataclass, field
from typing import Any, Literal

type Status = Literal["done", "failed", "not applicable"]


@dataclass(frozen=True)
class Record:
    """The result of one fit.

    Attributes
    ----------
    status : {"done", "failed", "not applicable"}
    content : dict
        The result of `evaluate_fit` if done, or else a `cause` and its `detail`.
    encoded_fit : bytes or None
        The result of `encode_fit`, compressed.
    loo : bytes or None
        Any pointwise LOO log densities, as little-endian float32. They are kept even where the
        fit is not, for model selection.
    dependencies : dict of str to str
        The version of each library, and the digest of each undeclared file, that the fit loaded.
    """

    status: Status
    content: dict[str, Any] = field(default_factory=dict)
    encoded_fit: bytes | None = None
    loo: bytes | None = None
    dependencies: dict[str, str] = field(default_factory=dict)
