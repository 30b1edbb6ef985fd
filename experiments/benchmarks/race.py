"""The benchmarks' driver.

Each contender has its own process. `--jobs` of them set up and compile at once, then they are timed one at
a time.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence


def race(entries: list[tuple[str, str]]) -> dict[tuple[str, str], dict[str, float]]:
    """Starts these (work, contender) pairs together, and times them in turn."""
    results, started = {}, []
    with tempfile.TemporaryFile("w+") as errors:
        for work, contender in entries:
            env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            env |= {"GANJAX_KERNELS": "0"} if contender == "xla" else {}
            command = [sys.executable, sys.argv[0], work, "--contend", contender]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            started.append(subprocess.Popen(command, env=env, text=True, **pipes))
        ready = [any(line == "READY\n" for line in process.stdout) for process in started]
        for entry, process, is_ready in zip(entries, started, ready, strict=True):
            output, _ = process.communicate("\n" if is_ready else None)
            if "RESULT" in output:
                results[entry] = json.loads(output.partition("RESULT")[2])
            print(*entry, results.get(entry, "failed"), file=sys.stderr, flush=True)
        if len(results) < len(entries):
            errors.seek(0)
            print(errors.read()[-4000:], file=sys.stderr)
    return results


def main(
    about: str,
    contend: Callable[[str, str], dict[str, float]],
    work: Sequence[str],
    skip: Collection[tuple[str, str]] = (),
    contenders: Sequence[str] = ("shipped", "tuned", "ganjax"),
) -> None:
    """Prints a table of `contend(work, contender)`, which calls `timing.measure`."""
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", default=work, help=f"by default {', '.join(work)}")
    parser.add_argument("--jobs", type=int, default=1, help="how many contenders set up at once")
    parser.add_argument("--contenders", nargs="+", choices=(*contenders, "xla"), default=contenders)
    parser.add_argument("--contend", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.contend:
        return print("RESULT", json.dumps(contend(args.work[0], args.contend)), flush=True)

    entries = [entry for entry in itertools.product(args.work, args.contenders) if entry not in skip]
    results = {}
    for i in range(0, len(entries), args.jobs):
        results |= race(entries[i : i + args.jobs])
    wide = max(map(len, (*args.work, "work"))) + 2
    print(f"{'work':{wide}}{'contender':22}{'ms':>10}{'x ganjax':>10}{'first call s':>14}{'peak GB':>9}")
    for (name, contender), result in results.items():
        ratio = result["ms"] / results.get((name, "ganjax"), {}).get("ms", float("nan"))
        peak = f"{result['peak_gb']:9.1f}" if "peak_gb" in result else ""
        figures = f"{result['ms']:10.2f}{ratio:10.2f}{result['first_call_s']:14.1f}{peak}"
        print(f"{name:{wide}}{contender:22}{figures}")
    sys.exit(len(results) < len(entries))
