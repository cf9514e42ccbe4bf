FROM python:3.12-slim AS base

COPY . /source
RUN pip install --no-cache-dir '/source[postgres]' \
    && useradd --create-home aqua \
    && install --directory --owner aqua /data
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["aqua"]

# The spark extra has all of Spark in it, so with Java this runs a cluster's members too.
FROM base AS spark
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless procps \
    && rm -r /var/lib/apt/lists \
    && pip install --no-cache-dir '/source[spark]'
USER aqua

FROM base
USER aqua
