# scripts/package runs nfpm in a directory that holds one platform's files.
name: cdc
version: ${VERSION}
arch: ${ARCH}
section: database
maintainer: The cdc project
description: |-
  change data capture as a Unix tool
  Stores the changes of a PostgreSQL slot, or of any PostgreSQL, MySQL or SQLite
  table, in a journal, and prints them as JSON lines until they are acknowledged.
contents:
  - {src: cdc, dst: /usr/bin/cdc}
  - {src: cdc.1.gz, dst: /usr/share/man/man1/cdc.1.gz}
  - {src: completions/cdc.bash, dst: /usr/share/bash-completion/completions/cdc}
  - {src: completions/cdc.fish, dst: /usr/share/fish/vendor_completions.d/cdc.fish}
  - {src: completions/_cdc, dst: /usr/share/zsh/vendor-completions/_cdc, packager: deb}
  - {src: completions/_cdc, dst: /usr/share/zsh/site-functions/_cdc, packager: rpm}
  - {src: systemd/cdc@.service, dst: /usr/lib/systemd/system/cdc@.service}
  - {src: systemd/cdc.sysusers, dst: /usr/lib/sysusers.d/cdc.conf}
  - {src: doc, dst: /usr/share/doc/cdc, type: tree}
  - {dst: /etc/cdc, type: dir}
scripts:
  postinstall: ../postinstall
