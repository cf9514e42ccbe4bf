# `docker compose up` serves the TPC-H demo warehouse, read-only, at http://localhost:8000.
services:
  warehouse:
    build: .
    command: tpch --scale ${SCALE:-3} --error 10% --queries 1,6,12,14 --warehouse tpch-${SCALE:-3}.duckdb
    volumes:
      - data:/data

  aqua:
    build: .
    command: serve tpch-${SCALE:-3}.duckdb --host 0.0.0.0
    environment:
      # Inside the container the server must listen beyond loopback, which takes a token. The
      # port is published on loopback alone, and the data is generated: set your own otherwise.
      AQUA_TOKEN: ${AQUA_TOKEN:-demo}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      warehouse:
        condition: service_completed_successfully

volumes:
  data:
