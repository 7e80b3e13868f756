# kpiwatch on one host: see docs/deploy.md.
name: kpiwatch

x-image: &image
  image: kpiwatch:0.1.0
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose a name for the S3 key}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a password for S3}

x-database: &database
  DAGSTER_PG_HOST: postgres
  DAGSTER_PG_PORT: "5432"
  DAGSTER_PG_PASSWORD: &database-password ${POSTGRES_PASSWORD:?choose a password for Postgres}

x-pipeline: &pipeline
  <<: *image
  environment:
    <<: [*database, *s3-key]
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    AWS_ALLOW_HTTP: "true"
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - state:/state
    - type: bind
      source: ${KPIWATCH_PROJECT:?give the absolute path of the folder with kpiwatch.yaml}
      target: /project
      read_only: true
      bind: {create_host_path: false}

x-dagster: &dagster
  <<: *image
  environment: *database
  volumes: ["state:/state"]
  depends_on:
    code: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the server that sets up a new database does not listen on.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, dagster]
      interval: 5s
      start_period: 2m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its master, volume server and filer ask for no key, so they stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0
      -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *s3-key
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["lake:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  spark:
    <<: *image
    command: spark-class org.apache.spark.deploy.master.Master --host spark --port 7077 --webui-port 8080

  spark-worker:
    <<: *image
    # Cores for four runs at once: see spark-defaults.conf.
    command: spark-class org.apache.spark.deploy.worker.Worker --cores 8 --webui-port 8081 --work-dir /tmp/spark spark://spark:7077
    environment:
      # Each run leaves a folder behind.
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true -Dspark.worker.cleanup.appDataTtl=86400
    depends_on: [spark]

  prepare:
    <<: *pipeline
    build: {context: .., dockerfile: infra/Dockerfile}
    pull_policy: build
    restart: "no"
    command: python /opt/kpiwatch/prepare.py
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  # Sensors and runs execute here, where both the webserver and the daemon can reach them to cancel one.
  code:
    <<: *pipeline
    command: dagster code-server start --host 0.0.0.0 --port 4000 -m assets.definitions -a from_environment
    # For the addresses that `notify` and `heartbeat` take from the environment.
    env_file: [{path: .env, required: false}]
    depends_on:
      prepare: {condition: service_completed_successfully}
      spark-worker: {condition: service_started}
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]
      start_period: 2m

  daemon:
    <<: *dagster
    command: dagster-daemon run --grpc-host code --grpc-port 4000

  webserver:
    <<: *dagster
    command: dagster-webserver --host 0.0.0.0 --port 3000 --grpc-host code --grpc-port 4000
    ports: ["127.0.0.1:3000:3000"]

volumes:
  lake:
  postgres:
  state:
