"""Times the XML reader beside a plain ElementTree loop, by CPU time: python -m benchmarks.xml_reading

Both give each file as an array of counters by object and period, and are checked to agree.
"""

import math
import tempfile
import time
import timeit
import xml.etree.ElementTree as ET
from collections import defaultdict, deque
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.unpack import members
from pipelines.readers.xml import read_xml
from tests.pm_xml import NAMESPACES, network_file, omes_file, readings

LAYOUT = Layout(period="15min", context=("element",))
NS = f"{{{NAMESPACES['measCollecFile']}}}"
NO_VALUE = {None, "NIL", "NULL"}


def plain(paths):
    for path in paths:
        root = ET.parse(path).getroot()
        rows = defaultdict(dict)
        for key, names, texts in plain_omes(root) if root.tag == "OMeS" else plain_3gpp(root):
            rows[key].update(zip(names, [math.nan if text in NO_VALUE else float(text) for text in texts], strict=True))
        counters = tuple(set().union(*rows.values()))
        values = np.array([list(map(row.get, counters)) for row in rows.values()], float)
        nes, time_s = zip(*rows, strict=True)
        yield Chunk(pa.array(nes, pa.string()), np.array(time_s), counters, values.T)


def plain_3gpp(root):
    prefix = root.find(NS + "fileHeader").get("dnPrefix")
    for data in root.findall(NS + "measData"):
        element = f"{prefix},{data.find(NS + 'managedElement').get('localDn')}"
        for info in data.findall(NS + "measInfo"):
            period = info.find(NS + "granPeriod")
            time_s = int(datetime.fromisoformat(period.get("endTime")).timestamp()) - int(period.get("duration")[2:-1])
            names = {kind.get("p"): kind.text for kind in info.findall(NS + "measType")}
            listed = info.findtext(NS + "measTypes", "").split()
            for value in info.findall(NS + "measValue"):
                if value.findtext(NS + "suspect") == "true":
                    continue
                key = f"{element},{value.get('measObjLdn')}", time_s
                if listed:
                    yield key, listed, value.findtext(NS + "measResults").split()
                else:
                    results = value.findall(NS + "r")
                    yield key, [names[r.get("p")] for r in results], [r.text for r in results]


def plain_omes(root):
    for setup in root:
        time_s = int(datetime.fromisoformat(setup.get("startTime")).timestamp())
        for result in setup:
            target = result.find("PMTarget")
            yield (result.find("MO").findtext("DN"), time_s), [c.tag for c in target], [c.text for c in target]


def ours(paths):
    for path in paths:
        for member in members(path):
            yield from read_xml(member, LAYOUT)


def cpu_s(read, paths):
    # timeit pauses the garbage collector, which would otherwise take most of ElementTree's time on a large file.
    return timeit.timeit(lambda: deque(read(paths), maxlen=0), timer=time.process_time, number=1)


def omes(sites):
    cells = (f"PLMN-PLMN/MRBTS-{site}/LNCEL-{cell}" for site in sites for cell in range(3))
    return omes_file(
        {dn: {f"M8001C{index}": index * number for index in range(200)} for number, dn in enumerate(cells)}
    )


def main():
    forms = {"indexed": network_file, "list": lambda sites: network_file(sites, listed=True), "OMeS": omes}
    print("An element has 3 cells with 200 counters. Best of 5.")
    print(f"{'files':34}{'values':>10}{'ElementTree':>14}{'kpiwatch':>11}{'ratio':>8}")
    for form, build in forms.items():
        for case, files in {"500 small": [[site] for site in range(500)], "1 large": [range(1000)]}.items():
            with tempfile.TemporaryDirectory() as folder:
                paths = [f"{folder}/{number}.xml" for number in range(len(files))]
                for path, sites in zip(paths, files, strict=True):
                    Path(path).write_text(build(sites))
                values = len(expected := readings(plain(paths)))
                assert readings(ours(paths)) == expected, "the readers disagree"
                del expected
                theirs, own = map(min, zip(*[(cpu_s(plain, paths), cpu_s(ours, paths)) for _ in range(5)], strict=True))
            print(f"{f'{case}, {form}':34}{values:>10,}{theirs:>12.3f} s{own:>9.3f} s{theirs / own:>7.1f}x")


if __name__ == "__main__":
    main()
