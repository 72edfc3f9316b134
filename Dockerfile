FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/sayso ./cmd/sayso && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/sayso /usr/local/bin/sayso
COPY --from=build --chown=nonroot:nonroot /out/data /data
# The SQLite database, the audit key and the outbox go under /data/sayso.
ENV XDG_DATA_HOME=/data XDG_CONFIG_HOME=/etc
VOLUME /data
EXPOSE 3000
ENTRYPOINT ["sayso"]
# Add --tls-cert and --tls-key, or --plain-http behind a proxy that does TLS.
CMD ["serve", "--listen", "0.0.0.0:3000"]
