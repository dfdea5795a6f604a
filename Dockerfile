ARG BUILD_IMAGE=rust:1.100-trixie
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY rules rules
# Static linking lets the runtime image be empty. An explicit --target keeps RUSTFLAGS from applying to
# build scripts.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS='-C target-feature=+crt-static -C strip=symbols' cargo build --release --locked --target "$target" \
    && mkdir -p /out/state \
    && mv "target/$target/release/ctrlog" /out/ \
    && rm -r target

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ctrlog /ctrlog
COPY --from=build --chown=65532:65532 /out/state /var/lib/ctrlog
USER 65532:65532
ENV CTRLOG_WEB_LISTEN_ADDRESS=:10914 STATE_DIRECTORY=/var/lib/ctrlog
VOLUME /var/lib/ctrlog
EXPOSE 10914
ENTRYPOINT ["/ctrlog"]
CMD ["serve", "/var/log/pods"]
