"""Prints the Kubernetes job that dagster-k8s makes of each Dagster job. It stands in for the chart."""

import json
import sys
from pathlib import Path

import yaml
from dagster_k8s.container_context import K8sContainerContext
from dagster_k8s.job import (
    DagsterK8sJobConfig,
    UserDefinedDagsterK8sConfig,
    construct_dagster_k8s_job,
    get_user_defined_k8s_config,
)
from kubernetes.client import ApiClient

from assets.definitions import build_definitions
from pipelines.config.load import load_config

if __name__ == "__main__":
    values = yaml.safe_load(Path(sys.argv[1]).read_text())
    (code,) = values["dagster-user-deployments"]["deployments"]
    run = values["runLauncher"]["config"]["k8sRunLauncher"]["runK8sConfig"]
    shared = K8sContainerContext(
        volumes=code["volumes"],
        volume_mounts=code["volumeMounts"],
        env=code["env"],
        run_k8s_config=UserDefinedDagsterK8sConfig(
            pod_spec_config=run["podSpecConfig"], job_spec_config=run["jobSpecConfig"]
        ),
    )
    launcher = DagsterK8sJobConfig("{repository}:{tag}".format(**code["image"]), values["global"]["dagsterHome"])
    definitions, jobs = build_definitions(load_config()), {}
    for name in ("ran", "ran_retrain"):
        own = get_user_defined_k8s_config(definitions.resolve_job_def(name).run_tags)
        merged = shared.merge(K8sContainerContext(run_k8s_config=own)).run_k8s_config
        jobs[name] = construct_dagster_k8s_job(launcher, ["dagster"], "run", merged)
    print(json.dumps(ApiClient().sanitize_for_serialization(jobs)))
