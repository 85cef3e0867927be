ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
WORKDIR /source
RUN python3 -m venv /opt/driftbell
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY alembic alembic
COPY evalsets evalsets
COPY monitor monitor
RUN /opt/driftbell/bin/pip install --no-cache-dir --constraint constraints.txt '.[all]' \
    && /opt/driftbell/bin/python -P -m monitor.graders.sandbox \
    && /opt/driftbell/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data driftbell \
    && install -d -o driftbell -g driftbell /data
COPY --from=build /opt/driftbell /opt/driftbell
# /data is the only folder that is written to, so the root file system can be read-only.
ENV PATH=/opt/driftbell/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    DRIFTBELL_HOST=0.0.0.0 \
    DRIFTBELL_DATABASE_URL=sqlite:////data/driftbell.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8420
# http.client, since urllib would send the check through a configured proxy.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('DRIFTBELL_PORT', 8420)), timeout=8); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
# tini reaps the children that a harness leaves behind, which would otherwise stay as zombies.
ENTRYPOINT ["tini", "--", "driftbell"]
CMD ["serve"]
