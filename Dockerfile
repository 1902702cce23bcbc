FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
ENV GOTOOLCHAIN=auto
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
# A cached base image may be months old, so ask for the newest patch of Go.
RUN patch=$(go list -m -f '{{.Version}}' go@patch) \
 && GOTOOLCHAIN=go$patch CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.releaseVersion=$VERSION" -o /out/usr/bin/tenure ./cmd/tenure \
 && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# Listening beyond loopback takes TLS and a key, or --insecure.
ENV TENURE_DATA=/data TENURE_LISTEN=0.0.0.0:7420
VOLUME /data
EXPOSE 7420 7421
ENTRYPOINT ["/usr/bin/tenure"]
CMD ["serve"]
