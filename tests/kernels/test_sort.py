import numpy as np
import pytest

from gpuboost.sorting import Sorter

MASKS = [2**64 - 1, 0, 0xF0, 0x8000_0100_0000_0001, 0xFFFF_FFFF << 29]


def assert_sorts(backend, keys, length, key_bits=64):
    n_arrays, stride = keys.shape
    sorter = Sorter(backend, length, n_arrays, stride)
    for _ in range(2):  # nothing is left over from the first time
        backend.copy_in(sorter.keys, keys)
        backend.copy_in(sorter.payloads, np.tile(np.arange(stride, dtype=np.int32), n_arrays))
        backend.run(*sorter.sort(key_bits))
    order = np.argsort(keys[:, :length], kind="stable")
    payloads = backend.download(sorter.payloads).reshape(keys.shape)
    assert np.array_equal(payloads[:, :length], order)
    found = backend.download(sorter.keys).reshape(keys.shape)
    assert np.array_equal(found[:, :length], np.take_along_axis(keys, order, 1))
    assert np.array_equal(found[:, length:], keys[:, length:])


@pytest.mark.parametrize("length", [0, 1, 33, 2049])
def test_each_array_of_a_batch_is_sorted_on_its_own_bits(new_backend, length):
    keys = np.random.default_rng(length).integers(0, 2**64, (len(MASKS), length + 3), np.uint64)
    with new_backend() as backend:
        assert_sorts(backend, keys & np.array(MASKS, np.uint64)[:, None], length)


@pytest.mark.parametrize("key_bits", [3, 20])
def test_a_sort_is_stable_across_tiles(new_backend, key_bits):
    keys = np.random.default_rng(0).integers(0, 2**key_bits, (1, 13_001), np.uint64)
    with new_backend() as backend:
        assert_sorts(backend, keys << np.uint64(7), 13_001, key_bits)
