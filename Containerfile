# The image of the operator and of its runs. See docs/operator.md.
FROM docker.io/library/python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY src /source/src
RUN python -m venv /opt/berm && /opt/berm/bin/pip install --no-cache-dir "/source[all]"

FROM docker.io/mambaorg/micromamba:2 AS tools
RUN micromamba create --yes --prefix /tmp/tools --channel conda-forge kubernetes-helm=4.2 kustomize=5.8

FROM docker.io/library/python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --home-dir /tmp --no-create-home berm
COPY --from=build /opt/berm /opt/berm
COPY --from=tools /tmp/tools/bin/helm /tmp/tools/bin/kustomize /usr/local/bin/
ENV PATH=/opt/berm/bin:$PATH
USER 65532
WORKDIR /tmp
ENTRYPOINT ["berm"]
