# deploy/image/build.sh makes the same image without Docker.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends busybox-static patchelf
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package paddock && deploy/image/rootfs.sh target/release/paddock /image

FROM scratch
COPY --from=build /image /
USER 10001:10001
ENV PATH=/opt/paddock/bin:/opt/git/bin
ENTRYPOINT ["/opt/paddock/bin/paddock"]
