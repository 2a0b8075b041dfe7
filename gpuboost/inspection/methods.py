"""The methods of a Booster that look inside its model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from gpuboost import params as parameters
from gpuboost.forest import Model
from gpuboost.inspection import importance
from gpuboost.matrix import DMatrix
from gpuboost.params import foreign


class Inspection(ABC):
    """`fmap` is accepted as in XGBoost, and must be empty."""

    _settings: dict[str, Any]

    @property
    @abstractmethod
    def model(self) -> Model: ...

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
