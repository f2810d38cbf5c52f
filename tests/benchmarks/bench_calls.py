"""Routing calls with `stream.decide`, in 20 ms packets of 8 kHz μ-law.

The arguments are a pretrained model, by default `base`, and n, to use every n-th caller. A caller
says one clip from the lists of `bench_segments`, and then others from its source until the
decision. Only other-sources has the same speaker throughout.
"""

import io
import sys
import time

import numpy as np
import soundfile

from fishervoice import load_pretrained
from fishervoice.audio import load, simulate_telephone
from tests.benchmarks.bench_segments import list_test_sources
from tests.benchmarks.measure import report
from tests.corpora import read_speech_list

SERVED_LANGUAGES = ["en", "es", "fr", "pt", "zh"]
RATE, PACKET_SIZE = 8000, 160
CALLERS_PER_SOURCE = 6
CALL_DURATION = 60


def iterate_packets(paths):
    """Yield the clips as a telephone line carries them, with 0.5 s of silence after each."""
    for path in paths:
        samples = np.pad(simulate_telephone(load(path, RATE), RATE) / 2, (0, RATE // 2))
        soundfile.write(line := io.BytesIO(), samples, RATE, "ULAW", format="RAW")
        line.seek(0)
        yield from iter(lambda line=line: line.read(PACKET_SIZE), b"")


def route_call(router, paths):
    """Return the decision, or None, and the seconds of speech before it."""
    stream = router.stream(encoding="mulaw")
    decisions = (stream.push(packet).decide() for packet in iterate_packets(paths))
    return next(filter(None, decisions), None), stream.speech_duration


def list_callers(language, paths, count):
    return [(language, np.roll(paths, -index)) for index in range(min(count, len(paths)))]


def measure_calls_per_core(router, callers):
    """Return the seconds of audio that one CPU second serves, with `decide` on every packet."""
    cpu_time = 0
    for _, paths in callers:
        packets = list(iterate_packets(paths[:10]))
        start, stream = time.process_time(), router.stream(encoding="mulaw")
        while stream.seconds < CALL_DURATION:
            stream.push(packets[0]).decide()
            packets.append(packets.pop(0))
        cpu_time += time.process_time() - start
    return CALL_DURATION * len(callers) / cpu_time


def main(name="base", step=1):
    router = load_pretrained(name).select_languages(SERVED_LANGUAGES, unknown_label="other")
    accents = read_speech_list("english-accents").path
    callers = [
        caller
        for language, paths in list_test_sources()
        if paths[0] != accents[0]
        for caller in list_callers(language, paths, CALLERS_PER_SOURCE)
    ]
    served = [caller for caller in callers if caller[0] in SERVED_LANGUAGES]
    unserved = [("other", paths) for language, paths in callers if language not in SERVED_LANGUAGES]
    durations = []
    for description, group, target in [
        ("served callers routed correctly", served, "96%"),
        ("accented English routed correctly", list_callers("en", accents, len(accents)), "95%"),
        ('unserved callers given "other"', unserved, "92%"),
    ]:
        expected, calls = zip(*group[:: int(step)], strict=True)
        decisions, seconds = zip(*(route_call(router, paths) for paths in calls), strict=True)
        accuracy = np.mean(np.array(decisions) == expected)
        report(f"{description}, of {len(calls)}", f"{accuracy:.1%}", target)
        durations += seconds
    report("mean speech before the decision", f"{np.mean(durations):.2f} s", "2.5 s")
    capacity = measure_calls_per_core(router, callers[:: 19 * int(step)])
    report("simultaneous calls of a minute on one core", f"{capacity:.0f}", "20")


if __name__ == "__main__":
    main(*sys.argv[1:])
