import gc
import weakref

import pytest

from tehbench.core.process_state import pause_garbage_collection


class Cycle:
    def __init__(self):
        self.reference = self


def test_collector_is_enabled_again_after_an_error():
    with pytest.raises(KeyError), pause_garbage_collection():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


def test_frequent_pauses_do_not_leak_cycles():
    alive = weakref.WeakSet()
    for _ in range(20_000):
        with pause_garbage_collection():
            alive.add(Cycle())
    assert len(alive) < 5000


def test_garbage_of_a_large_block_stays_collectable():
    with pause_garbage_collection():
        references = [weakref.ref(Cycle()) for _ in range(20_000)]
    gc.collect()
    assert not any(reference() for reference in references)
