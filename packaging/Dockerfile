# From the root of the checkout: docker buildx build --load -f packaging/Dockerfile -t bobbin .
# Run it with --security-opt seccomp=packaging/seccomp.json, which allows io_uring. See docs/installing.md.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path broker/cli --root /usr/local

FROM debian:bookworm-slim
# The certificates are for an OAuth provider's HTTPS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 9092 -g 9092 /var/lib/bobbin
COPY --from=build /usr/local/bin/bobbin /usr/local/bin/bobbin
COPY packaging/container.properties /etc/bobbin/server.properties
USER 9092:9092
VOLUME /var/lib/bobbin
EXPOSE 9092 9180
ENTRYPOINT ["bobbin"]
CMD ["serve", "/etc/bobbin/server.properties"]
