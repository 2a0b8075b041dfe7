"""A stable sort on the device: the host's side of ordered/sort.cu."""

from gpuboost.backend import Backend, Launch, abi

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
        self._struct = {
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
        launch, s = self._backend.launch, self._struct
        n_passes = -(-key_bits // abi.constants()["kDigitBits"])
        launches = [launch("find_varying_bits", self._n_tasks, s=s)]
        for each in range(n_passes + n_passes % 2):  # an even number ends where it began
            launches += [
                launch("count_digits", self._n_tasks, s=s, turn=each),
                launch("sum_digits", self._n_tasks, s=s),
                launch("move_by_digit", self._n_tasks, s=s, turn=each),
            ]
        return launches
