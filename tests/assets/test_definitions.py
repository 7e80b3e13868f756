import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg

from assets.definitions import build_definitions
from assets.instance import open_instance
from pipelines.config.days import to_date
from tests.support import DAYS, REPOSITORY, Folder


def test_the_workspace_loads_without_the_heavy_libraries(tmp_path):
    Folder(tmp_path)
    script = f"""
import importlib, sys, yaml
(entry,) = yaml.safe_load(open({str(REPOSITORY / "workspace.yaml")!r}))["load_from"]
module = entry["python_module"]
definitions = getattr(importlib.import_module(module["module_name"]), module["attribute"])
definitions().get_repository_def().load_all_definitions()
print(sorted({{"torch", "tsfresh", "great_expectations", "pyspark", "numba"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"


def test_the_nightly_run_takes_all_the_days(tmp_path):
    definitions = build_definitions(Folder(tmp_path, timezone="Europe/Oslo", nightly="05:30").work().config)
    schedule = definitions.resolve_schedule_def("main_nightly")
    morning = datetime(2025, 3, 20, 6, tzinfo=ZoneInfo("Europe/Oslo"))
    context = dg.build_schedule_context(
        scheduled_execution_time=morning,
        repository_def=definitions.get_repository_def(),
        resources=definitions.resources,
    )
    with context:
        (request,) = schedule.evaluate_tick(context).run_requests
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 5 * * *", "Europe/Oslo")
    assert request.tags["kpiwatch/from"] < "1970" < "2999" < request.tags["kpiwatch/to"]


def test_the_command_line_leaves_materialisations_with_rows_and_timings(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty))
    assert folder.cli("run", "--from", to_date(DAYS[-2])) == 0
    with open_instance(folder.work().config) as instance:
        assert not instance.telemetry_enabled
        key = dg.AssetKey(["main", "scores"])
        assert instance.get_materialized_partitions(key) == {str(to_date(day)) for day in DAYS[-2:]}
        metadata = instance.get_latest_materialization_event(key).asset_materialization.metadata
        last = dg.AssetRecordsFilter(key, [str(to_date(DAYS[-1]))])
        of_day = instance.fetch_materializations(last, 1).records[0].asset_materialization.metadata
    assert of_day["dagster/partition_row_count"].value == 12 * 24
    assert metadata["rows_written"].value == 2 * 12 * 24
    assert metadata["seconds"].value > 0


def test_the_retraining_job_adds_a_version(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy")
    assert build_definitions(folder.work().config).resolve_job_def("main_retrain").execute_in_process().success
    assert sorted(folder.table("model_versions").model_version) == [1, 2]
