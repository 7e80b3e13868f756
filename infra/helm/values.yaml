# For Dagster's chart at 1.13.27, the version in the image. Replace all that says example.org: see docs/deploy.md.

global:
  dagsterHome: /state
  postgresqlSecretName: kpiwatch-postgres

# The chart's own database comes with a password that everyone knows.
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  postgresqlHost: postgres.example.org
  postgresqlUsername: dagster
  postgresqlPassword: ""
  postgresqlDatabase: dagster
  # SQLAlchemy 2.1 would choose another driver.
  postgresqlScheme: postgresql+psycopg2

dagsterWebserver:
  image: &image {repository: registry.example.org/kpiwatch, tag: "0.1.0", pullPolicy: IfNotPresent}
  # The UI has no login, so reach it by port-forward.
  service: {type: ClusterIP, port: 3000}
  readinessProbe:
    httpGet: {path: /server_info, port: 3000}
  podSecurityContext: &user {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

dagster-user-deployments:
  deployments:
    - name: kpiwatch
      image: *image
      codeServerArgs: [-m, assets.definitions, -a, from_environment]
      port: 4000
      podSecurityContext: *user
      # Gives each run's pod the variables and volumes below.
      includeConfigInLaunchedRuns: {enabled: true}
      env:
        # Each run is a new pod, which would compile the kernels again.
        - {name: NUMBA_CACHE_DIR, value: /state/numba}
      envSecrets: [{name: kpiwatch}]
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: kpiwatch-state}}
        - {name: project, configMap: {name: kpiwatch}}
      volumeMounts:
        - {name: state, mountPath: /state}
        - {name: project, mountPath: /project, readOnly: true}

runLauncher:
  type: K8sRunLauncher
  config:
    k8sRunLauncher:
      runK8sConfig:
        podSpecConfig: {securityContext: *user}
        # A live feed makes a thousand jobs a day.
        jobSpecConfig: {ttlSecondsAfterFinished: 3600}

# From here to extraManifests, a test holds the settings equal to assets/dagster.yaml.
dagsterDaemon:
  image: *image
  podSecurityContext: *user
  runCoordinator:
    config:
      queuedRunCoordinator:
        maxConcurrentRuns: 8
        tagConcurrencyLimits:
          - {key: dagster/backfill, limit: 1}
          - {key: kpiwatch/again, limit: 1}
          - {key: kpiwatch/lane, value: catch_up, limit: 2}
  runMonitoring: {enabled: true, startTimeoutSeconds: 300, cancelTimeoutSeconds: 120, pollIntervalSeconds: 60}

telemetry: {enabled: false}

retention:
  enabled: true
  schedule: {purgeAfterDays: 90}
  sensor:
    purgeAfterDays: {skipped: 1, success: 7, failure: 30}

additionalInstanceConfig:
  nux: {enabled: false}

extraManifests:
  # Sensors and runs take turns through file locks here, so the storage class must carry locks between nodes.
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: kpiwatch-state}
    spec:
      accessModes: [ReadWriteMany]
      storageClassName: nfs.example.org
      resources: {requests: {storage: 10Gi}}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: kpiwatch}
    data:
      kpiwatch.yaml: |
        lake: s3://kpiwatch.example.org/lake
        domains:
          ran:
            period: 15min
            start: 2026-09-01
            source: {path: "s3://kpiwatch.example.org/exports", time: time, ne: ne}
            train:
              # Sends the job ran_retrain, and no other, to a GPU node.
              tags:
                dagster-k8s/config: >-
                  {"container_config": {
                     "image": "registry.example.org/kpiwatch:0.1.0-cuda",
                     "resources": {"limits": {"nvidia.com/gpu": "1"}}},
                   "pod_spec_config": {
                     "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]}}
