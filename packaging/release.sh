#!/usr/bin/env bash
# Builds the release archives, the Debian packages and their checksums in dist/.
#
#   packaging/release.sh [VERSION [OS/ARCH...]]
set -euo pipefail
cd "$(dirname "$0")/.."

nfpm_version=v2.46.3

fail() {
	echo "release.sh: $*" >&2
	exit 64
}

version=${1:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || date -u +v0.0.0-%Y%m%d%H%M%S)}
version=${version#v}
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] ||
	fail "the version is '$version': give one such as v1.2.3 or v1.2.3-rc.1"

supported=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)
targets=("${@:2}")
((${#targets[@]})) || targets=("${supported[@]}")
for target in "${targets[@]}"; do
	[[ " ${supported[*]} " == *" $target "* ]] || fail "the target is '$target': give one of ${supported[*]}"
done
for program in go tar sha256sum $([[ ${targets[*]} == *windows* ]] && echo zip); do
	command -v "$program" >/dev/null || fail "$program is not installed"
done

# go.mod gives the oldest Go that works. A release needs every later fix too.
if [[ -z ${RELEASE_GO:-} ]]; then
	RELEASE_GO=go$(go list -m -f '{{.Version}}' go@patch) ||
		fail "cannot find the newest patch of Go: check the module proxy, or set RELEASE_GO to a toolchain such as $(go env GOVERSION)"
fi
export GOTOOLCHAIN=$RELEASE_GO
go version >&2

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist" "$work/completions"
export CGO_ENABLED=0

build() {
	go build -trimpath -ldflags "-s -w -X main.releaseVersion=v$version" -o "$1/" ./cmd/tenure
}

# The completions come from a build that this machine can run.
build "$work/native"
for shell in bash zsh fish powershell; do
	"$work/native/tenure" completion "$shell" >"$work/completions/tenure.$shell"
done

debian_package() {
	local tools=$PWD/.tools/nfpm-$nfpm_version
	[[ -x $tools/nfpm ]] || GOBIN=$tools go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@$nfpm_version"
	VERSION=$version ARCH=$1 STAGE=$2 "$tools/nfpm" package --config packaging/debian/nfpm.yaml \
		--packager deb --target "$work/dist/tenure_${version}_$1.deb" >/dev/null
}

for target in "${targets[@]}"; do
	echo "building $target" >&2
	os=${target%/*} arch=${target#*/}
	name=tenure_${version}_${os}_$arch
	GOOS=$os GOARCH=$arch build "$work/$name"
	cp -R LICENSE README.md docs "$work/completions" "$work/$name/"
	if [[ $os == windows ]]; then
		(cd "$work" && zip -qr "dist/$name.zip" "$name")
	else
		tar -C "$work" --owner=0 --group=0 -czf "$work/dist/$name.tar.gz" "$name"
	fi
	if [[ $os == linux ]]; then
		debian_package "$arch" "$work/$name"
	fi
done

(cd "$work/dist" && sha256sum tenure_* >"tenure_${version}_checksums.txt")
mkdir -p dist
for file in "$work"/dist/*; do
	mv "$file" dist/
	echo "dist/${file##*/}"
done
