"""The methods of a Booster that look inside its model."""

from abc import ABC, abstractmethod

from gpuboost.forest import Model
from gpuboost.inspection import importance
from gpuboost.params import foreign


class Inspection(ABC):
    """`fmap` is accepted as in XGBoost, and must be empty."""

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
