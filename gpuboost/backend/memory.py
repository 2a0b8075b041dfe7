"""Refuses what the host could not hold. The system would grant it, and kill us later."""

import math
from pathlib import Path

_ALWAYS_FITS = 2**27  # bytes
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")  # in cgroups 2 and 1


def in_units(nbytes: float) -> str:
    """Rounded up to three digits, in a form that `memory_limit` takes."""
    nbytes = max(0, nbytes)
    power = min(4, (len(str(int(nbytes))) - 1) // 3)
    step = 10 ** max(0, len(str(int(nbytes))) - 3)
    return f"{-(-nbytes // step) * step / 1000**power:g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def free_bytes() -> int:
    import psutil

    files = [Path("/sys/fs/cgroup", name) for name in _CONTAINER_LIMITS]
    limits = [file.read_text().strip() for file in files if file.exists()]
    held = psutil.Process().memory_info().rss
    left = [int(limit) - held for limit in limits if limit.isdecimal()]
    return min([int(psutil.virtual_memory().available), *left])


def require_host(nbytes: int, what: str) -> None:
    if nbytes > _ALWAYS_FITS and nbytes > (free := free_bytes()):
        raise MemoryError(
            f"{what} needs at least {in_units(nbytes)} more of host memory, but {in_units(free)} "
            "is free. Use fewer rows or features, or share the rows among machines with "
            "gpuboost.dask. On the CPU, memory_limit keeps bins in one byte a cell, not two."
        )


def require_room(shape: tuple[int, ...], working: int, what: str) -> None:
    """For a float64 array whose first axis is rows, and `working` more numbers to make it."""
    needed, besides = 8 * math.prod(shape), 8 * working
    if needed + besides <= _ALWAYS_FITS:
        return
    room = max(0, free_bytes() * 7 // 8 - besides)
    if needed > room:
        rows = room * shape[0] // needed
        raise MemoryError(
            f"{what} would take {needed / 2**30:,.1f} GiB ({' x '.join(f'{n:,}' for n in shape)} "
            f"numbers), and there is room for {room / 2**30:,.1f} GiB. "
            + (f"Pass up to {rows:,} rows at a time." if rows > 0 else "Not even one row fits.")
        )
