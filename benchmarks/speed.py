"""Every timed row, beside its peer: `make bench`, or `python -m benchmarks.speed [PART ...]`."""

import argparse
import subprocess
import sys

PARTS = {
    "features": ["features"],
    "spark": ["spark_features"],
    "network": ["network"],
    "ingest": ["ingest"],
    "xml": ["xml_reading"],
    "small": ["nights", "--nes", "500", "--backfill"],
    "large": ["nights", "--nes", "5000"],
    "fleet": ["scale", "fleet"],
    "history": ["scale", "history"],
    "live": ["live"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    for part in parser.parse_args().parts or PARTS:
        module, *arguments = PARTS[part]
        print(f"\n# {part}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)
