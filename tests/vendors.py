"""One clean frame of cell counters, and the shapes in which vendors and notebooks export it."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd

COUNTERS = ["rrc_att", "rrc_succ", "dl_volume", "availability"]
HUAWEI = ["L.RRC.ConnReq.Att", "L.RRC.ConnReq.Succ", "L.Thrp.bits.DL", "L.Cell.Avail.Ratio"]
NOKIA = ["RRC stp att", "RRC stp succ", "PDCP SDU Volume, DL", "Cell Avail"]
# As the reader spells them: the workbook has non-breaking and double spaces.
ZTE = ["RRC Establishment Attempts", "RRC Establishment Successes", "DL Traffic Volume (MB)", "Cell Availability (%)"]


def clean(sites=2, cells=3, periods=48, start="2025-03-13", period="1h", seed=0):
    """Columns `time` (local, no zone), `site` and `cell` (numbers from 1), `band`, `region`, then COUNTERS."""
    random = np.random.default_rng(seed)
    times = pd.date_range(start, periods=periods, freq=period)
    index = pd.MultiIndex.from_product([times, range(1, sites + 1), range(1, cells + 1)])
    frame = index.to_frame(index=False, name=["time", "site", "cell"])
    frame["band"] = np.where(frame.cell % 3, "L800", "L1800")
    frame["region"] = np.where(frame.site > sites / 2, "South", "North")
    load = 1.2 - np.cos(frame.time.dt.hour.to_numpy() * np.pi / 12)
    frame["rrc_att"] = random.poisson(1500 * load)
    frame["rrc_succ"] = random.binomial(frame.rrc_att, 0.99)
    frame["dl_volume"] = (random.gamma(30, 70, len(frame)) * load).round(2)
    frame["availability"] = random.uniform(0.98, 1, len(frame)).round(4)
    return frame


def csv_bytes(rows, separator=",", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([None if pd.isna(cell) else cell for cell in row] for row in rows)
    return text.getvalue().encode(encoding)


def workbook_bytes(sheets):
    """`sheets` holds rows by sheet name."""
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(content)
    return content.getvalue()


def _period(frame):
    times = frame.time.drop_duplicates().sort_values()
    return times.diff().min() if len(times) > 1 else pd.Timedelta(hours=1)


def _rows(frame):
    return ((row, [getattr(row, name) for name in COUNTERS]) for row in frame.itertuples())


def huawei_rows(frame):
    minutes = _period(frame).seconds // 60
    body = [
        [
            f"{row.time:%Y-%m-%d %H:%M}",
            minutes,
            f"SITE{row.site:03}/Cell:eNodeB Function Name=SITE{row.site:03}, Local Cell ID={row.cell}",
            "Reliable",
            *("NIL" if pd.isna(value) else value for value in values),
        ]
        for row, values in _rows(frame)
    ]
    return [
        ["Performance query result"],
        ["Save Time: 2025-06-01 08:00:00"],
        [],
        ["Result Time", "Granularity Period", "Object Name", "Reliability", *HUAWEI],
        ["", "Minutes", "", "", "times", "times", "bit", "%"],
        *body,
        [f"Total {len(body)} Records"],
    ]


def nokia_rows(frame):
    header = ["Period start time", "MRBTS name", "LNBTS name", "LNCEL name", *NOKIA]
    return [header] + [
        [row.time.to_pydatetime(), f"MRBTS-{row.site}", f"Site{row.site}", f"Site{row.site}_{row.cell}", *values]
        for row, values in _rows(frame)
    ]


def zte_rows(frame):
    period = _period(frame)
    spelled = "1 hour" if period == pd.Timedelta(hours=1) else f"{period.seconds // 60} minutes"
    header = ["Index", "Begin Time", "End Time", "Granularity", "SubNetwork ID", "SubNetwork\xa0Name"]
    header += ["ManagedElement\xa0ID", "Managed  Element", "eNodeB ID", "Cell ID", "Band", "Product"]
    header += [name.replace(" ", "\xa0", 1).replace(" ", "  ", 1) for name in ZTE]
    return [header] + [
        [
            *(number, f"{row.time:%Y-%m-%d %H:%M:%S}", f"{row.time + period:%Y-%m-%d %H:%M:%S}", spelled),
            *(100 + (row.region == "South"), row.region, 5000 + row.site, f"Site{row.site}", 700000 + row.site),
            *(row.cell, row.band, "FDD", *values),
        ]
        for number, (row, values) in enumerate(_rows(frame), 1)
    ]


def huawei_csv(frame):
    return csv_bytes(huawei_rows(frame))


def nokia_workbook(frame):
    about = [["Report", "Cell level KPIs"], ["Executed", "2025-06-01 08:00:00"]]
    documentation = [["KPI", "Formula"], *([name, "sum(x)"] for name in NOKIA)]
    return workbook_bytes({"Report Execution": about, "Data": nokia_rows(frame), "Documentation": documentation})


def zte_workbook(frame):
    return workbook_bytes({"Sheet0": zte_rows(frame)})


def notebook_csv(frame):
    body = [
        [f"{row.time:%d/%m/%Y %H:%M}", 2.2265366483183206e17 + 32.0 * (100 * row.site + row.cell), *values]
        for row, values in _rows(frame)
    ]
    return csv_bytes([["index", "cell_id", *COUNTERS], *body], ";")
