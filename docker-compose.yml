# Each of these loads TPC-H into a warehouse and serves it, read-only.
#
#   docker compose up                   DuckDB      http://localhost:8000
#   docker compose up aqua-postgres     PostgreSQL  http://localhost:8001
#   docker compose up aqua-spark        Spark       http://localhost:8002
#
# `--profile postgres` or `--profile spark` starts one beside DuckDB.

x-served: &served
  # Inside the container the server must listen beyond loopback, which takes a token. The
  # port is published on loopback alone, and the data is generated: set your own otherwise.
  AQUA_TOKEN: ${AQUA_TOKEN:-demo}

x-postgres: &postgres
  profiles: [postgres]
  build: .
  environment:
    <<: *served
    PGHOST: postgres
    PGUSER: postgres
    PGPASSWORD: ${POSTGRES_PASSWORD:-demo}

x-spark: &spark
  profiles: [spark]
  build: {context: ., target: spark}
  volumes:
    - spark:/data # every member must see the same files under the same path

services:
  warehouse:
    build: .
    command: tpch --scale ${SCALE:-3} --error 10% --queries 1,6,12,14 --warehouse tpch-${SCALE:-3}.duckdb
    volumes:
      - data:/data

  aqua:
    build: .
    command: serve tpch-${SCALE:-3}.duckdb --host 0.0.0.0
    environment: *served
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      warehouse:
        condition: service_completed_successfully

  postgres:
    profiles: [postgres]
    image: postgres:17
    command: -c shared_buffers=1GB -c work_mem=64MB -c random_page_cost=1.1 -c max_wal_size=8GB
    shm_size: 2g
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-demo}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1
      interval: 2s
      retries: 60

  postgres-load:
    <<: *postgres
    command: tpch --scale ${SCALE:-3} --error 10% --queries 1,4,6,12,14 --warehouse postgresql:///postgres
    depends_on:
      postgres:
        condition: service_healthy

  aqua-postgres:
    <<: *postgres
    command: serve postgresql:///postgres --host 0.0.0.0
    ports:
      - 127.0.0.1:8001:8000
    depends_on:
      postgres-load:
        condition: service_completed_successfully

  spark-master:
    <<: *spark
    entrypoint: spark-class org.apache.spark.deploy.master.Master --host spark-master

  spark-worker:
    <<: *spark
    entrypoint: spark-class org.apache.spark.deploy.worker.Worker --memory 4g --work-dir /tmp/work spark://spark-master:7077
    scale: ${WORKERS:-2}
    depends_on: [spark-master]

  spark:
    <<: *spark
    entrypoint: >-
      spark-submit --master spark://spark-master:7077 --driver-memory 2g --executor-memory 4g
      --conf spark.driver.host=spark --conf spark.sql.catalogImplementation=hive
      --conf spark.sql.shuffle.partitions=16
      --class org.apache.spark.sql.connect.service.SparkConnectServer spark-internal
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/15002"]
      interval: 2s
      retries: 90
    depends_on: [spark-worker]

  spark-load:
    <<: *spark
    command: tpch --scale ${SCALE:-3} --error 10% --queries 1,4,6,12,14 --warehouse sc://spark:15002 --cache /data/cache
    depends_on:
      spark:
        condition: service_healthy

  aqua-spark:
    <<: *spark
    command: serve sc://spark:15002 --host 0.0.0.0
    environment: *served
    ports:
      - 127.0.0.1:8002:8000
    depends_on:
      spark-load:
        condition: service_completed_successfully

volumes:
  data:
  postgres:
  spark:
