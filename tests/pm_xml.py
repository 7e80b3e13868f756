"""Simulated PM files, sound and damaged, and a plain ElementTree reading to compare with."""

import math
import random
import subprocess
import sys
import xml.etree.ElementTree as ET
from datetime import UTC, datetime

START_S = 1_742_169_600  # 2025-03-17 00:00 UTC
NAMESPACES = {
    "measCollecFile": "http://www.3gpp.org/ftp/specs/archive/32_series/32.435#measCollec",
    "measDataFile": "http://www.3gpp.org/ftp/specs/archive/28_series/28.532#measData",
}


def stamp(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat()


def meas_info(counters, objects, end=None, duration="PT900S", listed=False, suspect=()):
    """`objects` has each measObjLdn's results; None leaves an `r` out."""
    lines = ['<job jobId="1"/>', f'<granPeriod duration="{duration}" endTime="{end or stamp(START_S + 900)}"/>']
    if listed:
        lines.append(f"<measTypes>{' '.join(counters)}</measTypes>")
    else:
        lines += [f'<measType p="{p}">{name}</measType>' for p, name in enumerate(counters, 1)]
    for ldn, results in objects.items():
        lines.append(f'<measValue measObjLdn="{ldn}">')
        if listed:
            lines.append(f"  <measResults>{' '.join(map(str, results))}</measResults>")
        else:
            lines += [f'  <r p="{p}">{result}</r>' for p, result in enumerate(results, 1) if result is not None]
        lines += ["  <suspect>true</suspect>"] * (ldn in suspect) + ["</measValue>"]
    return "    <measInfo>\n" + "".join(f"      {line}\n" for line in lines) + "    </measInfo>\n"


def pm_file(elements, root="measCollecFile", prefix="SubNetwork=1"):
    """`elements` has each localDn's blocks."""
    entity, span = ("managedElement", "measCollec") if root == "measCollecFile" else ("measEntity", "measData")
    body = "".join(
        f'  <measData>\n    <{entity} localDn="{dn}"/>\n{"".join(blocks)}  </measData>\n'
        for dn, blocks in elements.items()
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<{root} xmlns="{NAMESPACES[root]}">\n'
        f'  <fileHeader dnPrefix="{prefix}"><fileSender/><{span} beginTime="{stamp(START_S)}"/></fileHeader>\n'
        f'{body}  <fileFooter><{span} endTime="{stamp(START_S + 900)}"/></fileFooter>\n</{root}>\n'
    )


def omes_file(objects, start=None, minutes=15):
    """`objects` has each DN's results by counter."""
    body = "".join(
        f'  <PMMOResult>\n   <MO><DN>{dn}</DN></MO>\n   <PMTarget measurementType="LTE">\n'
        + "".join(f"    <{name}>{result}</{name}>\n" for name, result in results.items())
        + "   </PMTarget>\n  </PMMOResult>\n"
        for dn, results in objects.items()
    )
    setup = f'<PMSetup startTime="{start or stamp(START_S)}" interval="{minutes}">'
    return f'<?xml version="1.0"?>\n<OMeS>\n {setup}\n{body} </PMSetup>\n</OMeS>\n'


def network_file(sites, cells=3, blocks=4, counters=50, period=0, listed=False, seed=0):
    """Each of `sites` has `blocks` blocks of `counters` counters for its cells."""
    rng = random.Random(f"{seed} {period} {sites}")

    def result():
        return rng.choice(["NIL", f"{rng.random() * 100:.3f}", *[rng.randrange(10 ** rng.randrange(1, 8))] * 18])

    def block(number):
        objects = {
            f"ENodeBFunction=1,EUtranCellFDD={cell}": [result() for _ in range(counters)] for cell in range(cells)
        }
        names = [f"pmGroup{number}Counter{index}" for index in range(counters)]
        return meas_info(names, objects, stamp(START_S + 900 * (period + 1)), listed=listed)

    return pm_file({f"ManagedElement={site}": [block(number) for number in range(blocks)] for site in sites})


def plain_results(source):
    """(dnPrefix, localDn, measObjLdn, granPeriod's attributes, counter, text, suspect) of a 3GPP file."""
    root = ET.parse(source).getroot()
    prefix = root.find("{*}fileHeader").get("dnPrefix", "")
    for data in root.findall("{*}measData"):
        dn = "".join(child.get("localDn", "") for child in data)
        for info in data.findall("{*}measInfo"):
            period = info.find("{*}granPeriod").attrib
            names = {kind.get("p"): kind.text for kind in info.findall("{*}measType")}
            listed = info.findtext("{*}measTypes", "").split()
            for value in info.findall("{*}measValue"):
                pairs = [(names.get(r.get("p")), r.text or "") for r in value.findall("{*}r")]
                pairs += zip(listed, value.findtext("{*}measResults", "").split(), strict=True)
                for name, text in pairs:
                    yield (
                        prefix,
                        dn,
                        value.get("measObjLdn"),
                        period,
                        name,
                        text,
                        value.findtext("{*}suspect") == "true",
                    )


def readings(chunks):
    """{(ne, time, counter): value} of all that have a value."""
    return {
        (ne, time_s, counter): value
        for chunk in chunks
        for counter, values in zip(chunk.counters, chunk.values.tolist(), strict=True)
        for ne, time_s, value in zip(chunk.nes.to_pylist(), chunk.time_s.tolist(), values, strict=True)
        if not math.isnan(value)
    }


def mutated(content, rng, pieces=(b"\0", b"\xff\xff\xff\xff")):
    """After a few cuts, copies, changed bytes and insertions of `pieces`."""
    changed = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, other, length = rng.randrange(len(content)), rng.randrange(len(content)), rng.randint(1, 40)
        # The start of a text or of an attribute, where a change often leaves XML well-formed.
        inside = changed.find(rng.choice([b'">', b'="', b"s>"]), at) + 2
        where, new = rng.choice(
            [
                (slice(at, at + length), b""),
                (slice(at, at), content[other : other + length]),
                (slice(at, at + 1), rng.randbytes(1)),
                *[(slice(inside, inside + rng.randrange(2)), rng.choice(pieces))] * 3,
            ]
        )
        changed[where] = new
    return bytes(changed)


_CAPPED = """
import resource, sys
from pipelines.config.layout import Layout
from pipelines.config.errors import InputError
from pipelines.readers.unpack import members
from pipelines.readers.xml import read_xml

def read(path):
    for member in members(path):
        with member.open() as stream:
            for _ in read_xml(member, Layout()) if member.kind == "xml" else iter(lambda: stream.read(1 << 20), b""):
                pass

# Libraries load and compile before the caps start.
read(sys.argv[1])
if sys.platform == "linux":
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (768 << 20), -1))
for path in sys.argv[2:]:
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 10, -1))
    try:
        read(path)
        print("read")
    except InputError as error:
        print(repr(str(error)))
"""


def refusal_under_caps(folder, contents):
    """For each file, why it is refused within 768 MiB and 10 s of CPU time, or `read`."""
    paths = []
    for number, content in enumerate([network_file([0]).encode(), *contents]):
        paths.append(folder / str(number))
        paths[-1].write_bytes(content)
    run = subprocess.run([sys.executable, "-c", _CAPPED, *paths], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout.splitlines()
