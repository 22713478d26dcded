import gc
import time
from concurrent.futures import ThreadPoolExecutor

from margin_agents._util.syntax import literal, tree_of


def test_threads_can_parse_while_the_collector_switches_between_them():
    def parse(depth):
        text = str([[number] for number in range(300)])
        return parse(depth - 1) if depth else (len(literal(text)), len(tree_of(text).body))

    def switch(phase, info):
        time.sleep(0)

    thresholds = gc.get_threshold()
    gc.callbacks.append(switch)
    gc.set_threshold(50, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(parse, range(20))) == {(300, 1)}
    finally:
        gc.callbacks.remove(switch)
        gc.set_threshold(*thresholds)
