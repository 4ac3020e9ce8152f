# From the root of the project:
#   docker build -f examples/deploy/Dockerfile -t serac .
#   docker run -v "$PWD/examples/clicks:/job:ro" -v lake:/data serac run /job/clicks.sql

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY internal internal
RUN go build -trimpath -ldflags='-s -w' -o /serac ./cmd/serac

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 10001 serac && install -d -o serac /data
COPY --from=build /serac /usr/local/bin/serac
USER serac
ENV SERAC_WAREHOUSE=/data/warehouse
VOLUME /data
ENTRYPOINT ["serac"]
