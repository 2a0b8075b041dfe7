"""The sums over rows at risk that Cox's loss and its gradients share."""

import numpy as np

from gpuboost.backend import Launch
from gpuboost.queries import Queries
from gpuboost.sorting import Scan
from gpuboost.tallies import Targets


class RiskSets:
    """Sorts the rows by time, once. `launches` bring the sums up to date with the margins."""

    def __init__(self, targets: Targets) -> None:
        backend, data = targets.backend, targets.data
        rows = Queries(backend, data, grouped=False)
        self.length = length = rows.length
        times = backend.upload(np.abs(data.labels))
        order = rows.ranked(times)
        weights = backend.empty(length, "double")
        backend.run(
            backend.launch_on_rows(
                "list_event_weights",
                length,
                order=order,
                length=length,
                labels=targets.struct["labels"],
                weights=targets.struct["weights"],
                signed_weights=weights,
            )
        )
        at_risk = Scan(backend, length)
        self.struct = {
            "order": order,
            "ties": rows.ties(times, order),
            "weights": weights,
            "risks": backend.empty(length, "Subtotal"),
            "at_risk": at_risk.struct,
        }
        self.launches: list[Launch] = [
            backend.launch_on_rows("find_risks", length, s=self.struct, margins=targets.margins),
            *at_risk.of("scan_risks", s=self.struct),
        ]
