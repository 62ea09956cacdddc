# From the repository's root: docker build -f deploy/Dockerfile -t migtune:0.4.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock README.md ./
COPY migrations migrations
COPY src src
RUN cargo build --release --locked

# NVIDIA's runtime mounts the driver's libraries, which need glibc.
FROM debian:bookworm-slim
# The chart's policy job uses curl.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/migtune /usr/local/bin/
USER 65532
WORKDIR /tmp
ENTRYPOINT ["migtune"]
