# Dagster's settings under Compose. prepare.py adds the sections of assets/dagster.yaml to a copy.

storage:
  postgres:
    postgres_db:
      # SQLAlchemy 2.1 would choose another driver.
      scheme: postgresql+psycopg2
      hostname: {env: DAGSTER_PG_HOST}
      port: {env: DAGSTER_PG_PORT}
      db_name: dagster
      username: dagster
      password: {env: DAGSTER_PG_PASSWORD}
