"""Whole-array sort and scan on the device: the host's side of ordered/sort.cu and scan.cu."""

from typing import Any

from gpuboost.backend import Backend, Launch, abi

NO_SCAN = {"within": None, "chunks": None, "length": 0}

_LEAST_TILE = 4096  # pairs; fewer don't pay for their counts


class Sorter:
    """Sorts the first `length` (key, payload) pairs of each of a batch of arrays, by rising key.

    Fill `keys` and `payloads`, which are [array][stride], and run `sort()`. The result replaces
    them. It takes 24 bytes for each pair.
    """

    def __init__(
        self, backend: Backend, length: int, n_arrays: int = 1, stride: int | None = None
    ) -> None:
        self._backend = backend
        stride = stride or length
        self.keys = backend.empty(n_arrays * stride, "u64")
        self.payloads = backend.empty(n_arrays * stride, "int")
        blocks = backend.resident_blocks(abi.kernels()["move_by_digit"])
        n_tiles = max(1, min(length // _LEAST_TILE, -(-blocks // n_arrays)))
        self._n_tasks = n_arrays * n_tiles
        self.struct = {
            "keys": self.keys,
            "spare_keys": backend.empty(n_arrays * stride, "u64"),
            "payloads": self.payloads,
            "spare_payloads": backend.empty(n_arrays * stride, "int"),
            "varying": backend.empty(self._n_tasks, "u64"),
            "counts": backend.zeros(n_arrays * abi.constants()["kDigits"] * (n_tiles + 1), "int"),
            "stride": stride,
            "length": length,
            "n_arrays": n_arrays,
            "n_tiles": n_tiles,
        }

    def sort(self, key_bits: int = 64) -> list[Launch]:
        """The launches. If only `key_bits` adjacent bits can vary, there are fewer of them."""
        launch, s = self._backend.launch, self.struct
        n_passes = -(-key_bits // abi.constants()["kDigitBits"])
        launches = [launch("find_varying_bits", self._n_tasks, s=s)]
        for each in range(n_passes + n_passes % 2):  # an even number ends where it began
            launches += [
                launch("count_digits", self._n_tasks, s=s, turn=each),
                launch("sum_digits", self._n_tasks, s=s),
                launch("move_by_digit", self._n_tasks, s=s, turn=each),
            ]
        return launches


class Scan:
    """Room for running sums over `length` items."""

    def __init__(self, backend: Backend, length: int) -> None:
        self._backend, self._length = backend, length
        chunk = abi.constants()["kScanChunk"]
        levels: list[dict[str, Any]] = []
        within = backend.empty(length, "Subtotal")
        while not levels or within.size > 1:
            chunks = backend.empty(-(-within.size // chunk), "Subtotal")
            levels.append({"within": within, "chunks": chunks, "length": within.size})
            within = chunks
        self.struct = levels[0]
        self._totals = [
            backend.launch_on_rows(kernel, level["length"], scan=level)
            for kernel, some in (("scan_totals", levels[1:]), ("finish_totals", levels[-2:0:-1]))
            for level in some
        ]

    def of(self, kernel: str, /, **arguments: Any) -> list[Launch]:
        """The launches that scan the items of a kernel that calls scan_chunks on its `scan`."""
        first = self._backend.launch_on_rows(kernel, self._length, scan=self.struct, **arguments)
        return [first, *self._totals]
