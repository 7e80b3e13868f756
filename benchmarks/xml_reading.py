"""Times the XML reader beside a plain ElementTree loop, by CPU time: python -m benchmarks.xml_reading"""

import tempfile
import time
import xml.etree.ElementTree as ET
from collections import deque
from datetime import datetime
from pathlib import Path

from pipelines.config.layout import Layout
from pipelines.ingest.readers.unpack import members
from pipelines.ingest.readers.xml import read_xml
from tests.pm_xml import NAMESPACES, network_file, omes_file, readings

LAYOUT = Layout(period="15min", context=("element",))
NS = f"{{{NAMESPACES['measCollecFile']}}}"
NO_VALUE = {None, "NIL", "NULL"}


def plain(paths):
    for path in paths:
        root = ET.parse(path).getroot()
        yield from plain_omes(root) if root.tag == "OMeS" else plain_3gpp(root)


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
                ne = f"{element},{value.get('measObjLdn')}"
                for r in value.findall(NS + "r"):
                    if r.text not in NO_VALUE:
                        yield ne, time_s, names[r.get("p")], float(r.text)
                for name, text in zip(listed, value.findtext(NS + "measResults", "").split(), strict=True):
                    if text not in NO_VALUE:
                        yield ne, time_s, name, float(text)


def plain_omes(root):
    for setup in root:
        time_s = int(datetime.fromisoformat(setup.get("startTime")).timestamp())
        for result in setup:
            ne = result.find("MO").findtext("DN")
            for counter in result.find("PMTarget"):
                if counter.text not in NO_VALUE:
                    yield ne, time_s, counter.tag, float(counter.text)


def ours(paths):
    for path in paths:
        for member in members(path):
            yield from read_xml(member, LAYOUT)


def cpu_s(read, paths):
    started = time.process_time()
    deque(read(paths), maxlen=0)
    return time.process_time() - started


def omes(sites):
    cells = (f"PLMN-PLMN/MRBTS-{site}/LNCEL-{cell}" for site in sites for cell in range(3))
    return omes_file(
        {dn: {f"M8001C{index}": index * number for index in range(200)} for number, dn in enumerate(cells)}
    )


def main():
    forms = {"indexed": network_file, "list": lambda sites: network_file(sites, listed=True), "OMeS": omes}
    print("An element has 3 cells with 200 counters. Best of 3.")
    print(f"{'files':34}{'values':>10}{'ElementTree':>14}{'kpiwatch':>11}{'ratio':>8}")
    for form, build in forms.items():
        for case, files in {"500 small": [[site] for site in range(500)], "1 large": [range(1000)]}.items():
            with tempfile.TemporaryDirectory() as folder:
                paths = [f"{folder}/{number}.xml" for number in range(len(files))]
                for path, sites in zip(paths, files, strict=True):
                    Path(path).write_text(build(sites))
                values = len(expected := {reading[:3]: reading[3] for reading in plain(paths)})
                assert readings(ours(paths)) == expected, "the readers disagree"
                del expected
                theirs, own = map(min, zip(*[(cpu_s(plain, paths), cpu_s(ours, paths)) for _ in range(3)], strict=True))
            print(f"{f'{case}, {form}':34}{values:>10,}{theirs:>12.2f} s{own:>9.2f} s{theirs / own:>7.1f}x")


if __name__ == "__main__":
    main()
