"""The operators' sets, and what their columns mean to an engineer. Nothing here comes from `init`."""

from dataclasses import dataclass, field

import pandas as pd

from benchmarks.sets import DATA

OPERATORS = DATA / "operators"
HOUR_S, DAY_S = 3600, 86_400


@dataclass(frozen=True, kw_only=True)
class Vendor:
    period_s: int
    whole: float
    """How it writes a ratio of one: 1 or 100."""
    availability: tuple[str, ...] = ()
    volumes: tuple[str, ...]
    voice: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    attempts: tuple[str, ...] = ()
    other_counts: tuple[str, ...] = ()
    setups: tuple[tuple[str, ...], ...]
    """For each stage of a set-up, the success ratios that hold it."""
    drops: tuple[str, ...]
    throughput: tuple[str, ...] = ()
    utilisation: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()
    uplink_errors: tuple[str, ...] = ()
    when_idle: dict[str, float] = field(default_factory=dict)
    """The ratios that it does not leave empty when nothing was attempted."""
    settings: tuple[str, ...] = ()


_ZTE = Vendor(
    period_s=HOUR_S,
    whole=1,
    availability=("Cell Availability(%)", "Cell Availability Ratio  (%)"),
    volumes=tuple(f"{side} Data Total Volume (Gbyte)" for side in ("Total", "DL", "UL")),
    voice=("VoLTE traffic (Erl)",),
    users=(
        "Ave RRC Connected Ue",
        "Max RRC Connected Ue",
        *(f"DL Maximum User Number With {carriers}CC CA Enabled" for carriers in (2, 3, 4)),
    ),
    attempts=("RRC Setup Attempt Number (Def)",),
    other_counts=(
        "Number of Incoming intra-eNB intra-freq Handover Preparation Failure due to Other Reason",
        "Number of Load Balance intra-system Measurement Report",
        "Number of Load Balance intra-system Measurement Configuration",
    ),
    setups=(
        ("LTE RRC Setup Success Rate (%)", "LTE Call Setup Success Rate (%)"),
        ("E-RAB Setup Success Rate(%)", "LTE Call Setup Success Rate (%)"),
    ),
    drops=("E-RAB Drop Rate(%)",),
    throughput=("DL User throughput (Mbps)", "UL User throughput (Mbps)"),
    utilisation=("[FDD]DL PRB Utilization Rate", "[FDD]UL PRB Utilization Rate"),
    when_idle={"E-RAB Drop Rate(%)": 0, "E-RAB Setup Success Rate(%)": 1, "Inter-eNBS1HO Success Rate (%)": 1},
)
SETS = {
    "zte-hourly": _ZTE,
    "zte-quiet": _ZTE,
    "five-cells": Vendor(
        period_s=HOUR_S,
        whole=1,
        availability=("CELL_AVAILABILITY_RATIO",),
        volumes=("DL_TRAFFIC_VOLUME", "UL_TRAFFIC_VOLUME", "PDCP_SDU_Volume_DL"),
        voice=("VoLTE_total_traffic",),
        other_counts=("Inter_X2_based_HO_prep",),
        setups=(("RRC_SR_RATIO", "Total_E_UTRAN_RRC_Conn_Stp_SR_RATIO", "CSSR_LTE_RATIO"), ("CSSR_LTE_RATIO",)),
        drops=("DCR_LTE_RATIO", "E_RAB_DR_RATIO", "E_RAB_QCI1_DR_RATIO"),
        throughput=("DL_THROUGHPUT_RATIO", "UL_THROUGHPUT_RATIO"),
    ),
    "huawei-2g": Vendor(
        period_s=DAY_S,
        whole=100,
        availability=("TCH_Availability(HU_Cell)",),
        volumes=(),
        voice=("TCH_Traffic(HU_Cell)",),
        setups=(("2G_Voice_Call_Setup_Success_Rate(HU_Cell)", "TCH_Assignment_SR(HU_Cell)"),),
        drops=("2G_Voice_Call_Drop_Rate(HU_Cell)",),
        throughput=tuple(
            f"Average_Throughput_of_Downlink_{bearer}_LLC_per_User(kbps)(HU_Cell)" for bearer in ("GPRS", "EGPRS")
        ),
        when_idle={"2G_Voice_Call_Drop_Rate(HU_Cell)": 0},
    ),
    "huawei-3g": Vendor(
        period_s=DAY_S,
        whole=100,
        availability=("Radio_Network_Availability_Ratio(Hu_Cell)",),
        volumes=("PS_Total_payload(GB)(Hu_Cell)",),
        voice=("3G_VOICE_TRAFFIC(Huawei_Cell)",),
        setups=(
            ("CS_RRC_Setup_Success_Ratio(Cell.Service)(Cell_Hu)", "PS_RRC_Connection_success_Rate(Hu_Cell)"),
            tuple(f"{bearer}_RAB_Setup_Success_Ratio(Hu_CELL)" for bearer in ("HSDPA", "HSUPA", "CS+PS")),
        ),
        drops=("AMR_Call_Drop_Ratio(Hu_Cell)", "HSDPA_Call_Drop_Ratio(Hu_CELL)", "HSUPA_Call_Drop_Ratio(Hu_CELL)"),
    ),
    "zte-year": Vendor(
        period_s=DAY_S,
        whole=1,
        volumes=("ps_traffic_volume_gb",),
        users=("mean_no_rrc_users", "max_active_no_users_uplane"),
        other_counts=("no_ping_pong_ho_count",),
        setups=(("rrc_success_rate_%",), ("erab_setup_success_rate_%",)),
        drops=("erab_drop_rate_%", "rrc_drop_rate_%"),
        utilisation=("ul_prb_util_%",),
        noise=("avg_rssi_dbm",),
        uplink_errors=("cell_ul_bler_rate_%",),
        settings=("dl_prb_available_bandwidth",),
    ),
}


def read_export(name):
    return pd.read_csv(OPERATORS / name / "export.csv.gz")


def epoch_s(stamps):
    """The exports name no zone, so `init` takes them for UTC."""
    return pd.to_datetime(stamps, utc=True).dt.as_unit("s").astype("int64")


def lost_availability(rows, vendor):
    """Which rows were under 99% available."""
    return (rows[list(vendor.availability)] < 0.99 * vendor.whole).any(axis=1)
