# From the repository root: docker build -t somd -f docker/Dockerfile .

ARG DEBIAN=debian:12-slim
ARG MICROMAMBA=mambaorg/micromamba:2.9.0

FROM ${MICROMAMBA} AS micromamba


FROM ${DEBIAN} AS toolchain
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates dpkg-dev file libc6-dev
RUN --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=source=docker/install-toolchain,target=/tmp/install-toolchain \
    /tmp/install-toolchain


FROM toolchain AS build
COPY scripts/build-packages.txt /tmp/
RUN apt-get update \
 && xargs --arg-file=/tmp/build-packages.txt apt-get install --yes --no-install-recommends
COPY . /src
WORKDIR /src
RUN --mount=type=cache,id=somd-ccache,target=/root/.cache/ccache \
    cmake --preset release -DSOMD_TESTS=OFF \
 && cmake --build build --parallel "$(nproc)" --target somd som \
 && cpack --config build/CPackConfig.cmake -B /packages


FROM ${DEBIAN}
COPY --from=build /packages/somd_*.deb /tmp/
RUN groupadd --gid 10001 somd \
 && useradd --uid 10001 --gid somd --home-dir /var/lib/somd --shell /usr/sbin/nologin somd \
 && install --directory --owner=somd --group=somd --mode=750 /var/lib/somd /var/lib/somd/tokens \
 && apt-get update \
 && apt-get install --yes --no-install-recommends /tmp/somd_*.deb \
 && rm -r /tmp/somd_*.deb /var/lib/apt/lists/*
COPY docker/entrypoint /usr/local/bin/somd-entrypoint

# SOM_TOKEN_FILE is for `docker exec CONTAINER som ...`.
ENV SOMD_LISTEN=0.0.0.0:50051 \
    SOMD_HTTP=0.0.0.0:8080 \
    SOMD_DATA_DIR=/var/lib/somd \
    SOMD_TOKEN_FILE=/var/lib/somd/tokens/server \
    SOM_TOKEN_FILE=/var/lib/somd/tokens/write
USER 10001:10001
VOLUME /var/lib/somd
EXPOSE 50051 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["som", "--timeout=4", "--retries=0", "health"]
ENTRYPOINT ["somd-entrypoint"]
