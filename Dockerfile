FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source \
    && useradd --create-home aqua \
    && install --directory --owner aqua /data

USER aqua
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["aqua"]
