# From the repository's root: docker build -f deploy/Dockerfile -t migtune:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock README.md ./
COPY migrations migrations
COPY src src
RUN cargo build --release --locked

# NVIDIA's runtime mounts the driver's libraries, which need glibc.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/migtune /usr/local/bin/
USER 65532
WORKDIR /tmp
ENTRYPOINT ["migtune"]
