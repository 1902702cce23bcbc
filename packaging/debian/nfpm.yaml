# packaging/release.sh sets VERSION, ARCH and STAGE (an unpacked release archive).
name: tenure
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The Tenure authors
license: Apache-2.0
description: |-
  named, self-expiring leases with fencing tokens
  One binary is both the server, alone or as a Raft cluster, and the client
  that runs a command in one place at a time.
depends:
  - init-system-helpers (>= 1.52)
  - passwd
contents:
  - {src: "${STAGE}/tenure", dst: /usr/bin/tenure, expand: true}
  - {src: "${STAGE}/completions/tenure.bash", dst: /usr/share/bash-completion/completions/tenure, expand: true}
  - {src: "${STAGE}/completions/tenure.zsh", dst: /usr/share/zsh/vendor-completions/_tenure, expand: true}
  - {src: "${STAGE}/completions/tenure.fish", dst: /usr/share/fish/vendor_completions.d/tenure.fish, expand: true}
  - {src: packaging/debian/tenure.service, dst: /usr/lib/systemd/system/tenure.service}
  - {src: packaging/debian/tenure.default, dst: /etc/default/tenure, type: config}
  - {src: LICENSE, dst: /usr/share/doc/tenure/copyright}
  - {src: README.md, dst: /usr/share/doc/tenure/README.md}
  - {src: docs, dst: /usr/share/doc/tenure/docs, type: tree}
umask: 0o022
scripts:
  postinstall: packaging/debian/postinst
  preremove: packaging/debian/prerm
  postremove: packaging/debian/postrm
