# From the repository's root:
#   docker build -f infra/Dockerfile -t kpiwatch:0.1.0 .
#   docker build -f infra/Dockerfile -t kpiwatch:0.1.0-cuda --build-arg TORCH_INDEX=https://pypi.org/simple .
FROM python:3.11-slim-bookworm AS build
# PyPI's torch brings CUDA's libraries, so that variant needs no other base, only the host's driver.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY constraints.txt .
# The extra `deploy` decides Dagster's version.
RUN python -m venv /opt/venv \
    && grep -v '^dagster' constraints.txt >/opt/constraints.txt \
    && pip install --no-cache-dir -c /opt/constraints.txt --index-url "$TORCH_INDEX" --no-deps torch
COPY . .
RUN pip install --no-cache-dir -c /opt/constraints.txt '.[deploy]'

FROM python:3.11-slim-bookworm
# Java's package fails without the folder for manuals. Spark's scripts call ps.
RUN mkdir -p /usr/share/man/man1 \
    && apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home kpiwatch \
    && install -d -o kpiwatch -g kpiwatch /state
COPY --from=build /opt/venv /opt/venv
COPY infra/dagster.yaml infra/prepare.py infra/spark-defaults.conf /opt/kpiwatch/
ENV PATH=/opt/venv/bin:$PATH \
    DAGSTER_HOME=/state \
    KPIWATCH_CONFIG=/project/kpiwatch.yaml \
    SPARK_CONF_DIR=/opt/kpiwatch
# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
# Dagster imports from its working folder, so that must not be the user's project.
WORKDIR /home/kpiwatch
# No ENTRYPOINT: Dagster's chart passes whole commands as arguments.
CMD ["kpiwatch", "--help"]
