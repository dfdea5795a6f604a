#!/usr/bin/env python3
"""Measures ctrlog against mtail and ripgrep, and prints a Markdown table. Requires GNU time."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import batch
import bounds
import inputs
import large_cluster
import live
import logs
import removal
import tool_costs
from measure import ROOT

PARTS = {
    "scan": batch.measure_scan,
    "formats": batch.measure_formats,
    "packaging": inputs.measure_packaging,
    "scaling": batch.measure_scaling,
    "following": live.measure_following,
    "idle": live.measure_idle,
    "node": live.measure_node,
    "series": live.measure_series,
    "bounds": bounds.measure_bounds,
    "removal": removal.measure_removal,
    "daemonset": large_cluster.measure_daemonset,
    "backfill": tool_costs.measure_backfill,
    "masking": tool_costs.measure_masking,
}
OPTIONAL_PARTS = {"soak": live.measure_soak, "audit": inputs.measure_audit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="log file for the scan part (default: a generated log)")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, *OPTIONAL_PARTS], default=list(PARTS))
    arguments = parser.parse_args()
    if missing := [program for program in ("mtail", "rg", "/usr/bin/time") if not shutil.which(program)]:
        parser.error(f"install {', '.join(missing)} first")
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=ROOT, check=True)

    print("| Work | Measured | Ratio |\n|---|---|---|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as temporary_directory:
            corpus = arguments.corpus or Path(temporary_directory, "corpus.log")
            if name == "scan" and not arguments.corpus:
                logs.write_lines(corpus, map(logs.format_klog, logs.generate_records(1)), 1_000_000)
            for row in (PARTS | OPTIONAL_PARTS)[name](Path(temporary_directory), corpus):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
