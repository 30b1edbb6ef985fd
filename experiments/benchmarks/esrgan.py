"""Times ganjax beside PyTorch, as shipped and tuned, on whatever device is here. Needs the `peers` extra.

    python experiments/benchmarks/esrgan.py [WORK ...] [--jobs N] [--contenders NAME ...]

Each contender has its own process. `--jobs` of them set up and compile at once, then they are timed one at
a time. "xla" is ganjax with its fused kernels off.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile

from timing import WORK

CONTENDERS = ("shipped", "tuned", "ganjax", "xla")
ON_GPU = ("rrdb-128", "rrdb-512", "rrdb-1080p", "compact-1080p", "l1-32", "l1-64", "gan")
ON_CPU = ("rrdb-128", "rrdb-256", "compact-512", "l1-32", "compact-l1", "gan")


def contend(work: str, contender: str) -> None:
    if contender in ("shipped", "tuned"):
        import torch_peers

        result = torch_peers.run(WORK[work], tuned=contender == "tuned")
    else:
        import ours

        result = ours.run(WORK[work])
    print("RESULT", json.dumps(result), flush=True)


def race(entries: list[tuple[str, str]]) -> dict[tuple[str, str], dict[str, float]]:
    """Starts these (work, contender) pairs together, and times them in turn."""
    results, started = {}, []
    with tempfile.TemporaryFile("w+") as errors:
        for work, contender in entries:
            env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            env |= {"GANJAX_KERNELS": "0"} if contender == "xla" else {}
            command = [sys.executable, __file__, work, "--contend", contender]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "work", nargs="*", help=", ".join(WORK), default=ON_GPU if shutil.which("nvidia-smi") else ON_CPU
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS[:3])
    parser.add_argument("--contend", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.contend:
        return contend(args.work[0], args.contend)

    entries, results = list(itertools.product(args.work, args.contenders)), {}
    for i in range(0, len(entries), args.jobs):
        results |= race(entries[i : i + args.jobs])
    print(f"{'work':14}{'contender':10}{'ms':>10}{'x ganjax':>10}{'first call s':>14}{'peak GB':>9}")
    for (work, contender), result in results.items():
        ratio = result["ms"] / results.get((work, "ganjax"), {}).get("ms", float("nan"))
        peak = f"{result['peak_gb']:9.1f}" if "peak_gb" in result else ""
        print(f"{work:14}{contender:10}{result['ms']:10.2f}{ratio:10.2f}{result['first_call_s']:14.1f}{peak}")
    sys.exit(len(results) < len(entries))


if __name__ == "__main__":
    main()
