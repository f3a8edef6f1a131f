# From the repository's root: docker build -f deploy/Dockerfile -t keepwarm .

FROM rust:1.94-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin keepwarm && cp target/release/keepwarm /keepwarm

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /keepwarm /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV KEEPWARM_CONFIG=/etc/keepwarm/hotkeys.yaml KEEPWARM_LISTEN=0.0.0.0:9464
EXPOSE 9464
ENTRYPOINT ["keepwarm"]
CMD ["run"]
