"""Run the named benchmarks, or all of them: ``python -m tests.benchmarks [name ...]``."""

import subprocess
import sys
from pathlib import Path

from tests.corpora import DATA, MISSING

if DATA is None:
    print(f"Skipped: {MISSING}.")
    sys.exit()

everything = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
for name in sys.argv[1:] or everything:
    if name not in everything:
        sys.exit(f"There is no benchmark {name!r}; choose from {', '.join(everything)}.")
    print(f"\n## {name}\n", flush=True)
    # A process each, so that one benchmark's memory and threads do not reach the next.
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.bench_{name}"], check=True)
