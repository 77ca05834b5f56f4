import threading

import pytest

import unified as un


def test_a_counter_counts_by_label():
    counter = un.monitoring.Counter("batches", ["split"])
    with un.counters() as c:
        counter.increment("train")
        counter.increment("train", by=2)
        counter.increment("test")
        assert c["batches"] == 4
    counter.increment("test")
    assert c["batches"] == 4
    assert (counter.value("train"), counter.value("test"), counter.value("other")) == (3, 2, 0)


def test_labels_must_fit():
    counter = un.monitoring.Counter("labelled", ["a", "b"])
    with pytest.raises(ValueError, match="labels"):
        counter.increment("only one")
    with pytest.raises(ValueError, match="exists"):
        un.monitoring.Counter("labelled", ["a"])


def test_no_increment_is_lost_between_threads():
    counter = un.monitoring.Counter("contended")

    def work():
        for _ in range(5000):
            counter.increment()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counter.value() == 20000
