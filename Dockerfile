FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        cmake g++ libsqlite3-dev libssl-dev npm pkg-config sqlite3 zlib1g-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin culvert \
    && install --strip target/release/culvert /culvert

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates libsqlite3-0 libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/*
# A new Docker volume takes its owner from the directory that it covers.
RUN install -d -o 65532 -g 65532 /var/lib/culvert
COPY --from=build /culvert /usr/local/bin/culvert
ENV CULVERT_HTTP__LISTEN=0.0.0.0:9464
ENV CULVERT_SPOOL__DIR=/var/lib/culvert
USER 65532:65532
EXPOSE 8080 9464
ENTRYPOINT ["culvert"]
CMD ["run", "all"]
