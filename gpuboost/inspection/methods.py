"""The methods of a Booster that look inside its model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TextIO

from gpuboost import params as parameters
from gpuboost.files import FilePath, write_atomically
from gpuboost.forest import Model
from gpuboost.inspection import dumps, frames, importance, summary
from gpuboost.matrix import DMatrix
from gpuboost.params import foreign


class Inspection(ABC):
    """`fmap` is accepted as in XGBoost, and must be empty."""

    _model: Model | None  # None in an empty Booster
    _settings: dict[str, Any]

    @property
    @abstractmethod
    def model(self) -> Model: ...

    def __repr__(self) -> str:
        return f"<{summary.headline(self._model)}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self._model)

    def __rich__(self) -> Any:
        return summary.as_rich(self._model)

    def get_score(self, fmap: str = "", importance_type: str = "weight") -> dict[str, float]:
        """The importance of each feature that some split uses, by name.

        "weight" counts a feature's splits. "gain" and "cover" are means over them, and
        "total_gain" and "total_cover" are sums.
        """
        foreign.refuse("fmap", fmap or None)
        return importance.scores(self.model, importance_type)

    def get_fscore(self, fmap: str = "") -> dict[str, float]:
        """The number of splits on each feature."""
        return self.get_score(fmap)

    def get_dump(
        self, fmap: str = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot". `with_stats` adds gains and covers."""
        foreign.refuse("fmap", fmap or None)
        return dumps.dump(self.model, with_stats, dump_format)

    def dump_model(
        self,
        fout: FilePath | TextIO,
        fmap: str = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Writes `get_dump` to a path or an open file. Unlike `save_model`, it can't be loaded."""
        text = dumps.joined(self.get_dump(fmap, with_stats, dump_format), dump_format)
        if isinstance(fout, str | os.PathLike):
            write_atomically(fout, text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: str = "") -> Any:
        """A pandas frame with a row for each node. A leaf's Gain is its value."""
        foreign.refuse("fmap", fmap or None)
        return frames.trees_to_dataframe(self.model)

    def candidate_splits(
        self,
        dtrain: DMatrix,
        tree: int = 0,
        node: int = 0,
        *,
        per_feature: int | None = None,
        obj: Callable[..., Any] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Any:
        """A pandas frame of the splits that training could try at a node, best first.

        The tree is grown again, and it is an error if that gives another one.

        Args:
            dtrain: The data that the tree was trained on.
            tree: Its number, counted through all rounds and outputs.
            node: A split or a leaf, numbered as in a dump.
            per_feature: Keeps only this many of each feature's best splits.
            obj: The custom objective that training had.
            params: Those that the tree was trained with, if later training changed them.
        """
        from gpuboost.candidates import candidate_splits  # which trains, so it imports the Booster

        given = self._settings | parameters.parse(params)
        return candidate_splits(self.model, dtrain, tree, node, per_feature, obj, given)


def booster_of(given: Any, user: str) -> Inspection:
    """A Booster itself, or an estimator's. `user` is what needs it."""
    found = given.get_booster() if hasattr(given, "get_booster") else given
    if not isinstance(found, Inspection):
        raise TypeError(
            f"{user} needs a gpuboost Booster or estimator, but got {type(given)}. "
            "Booster(model_file=...) opens a file, or a model of XGBoost's."
        )
    return found
