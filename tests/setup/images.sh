#!/bin/sh
# Makes the Debian base images that the container tests start from, without an image registry. Needs mmdebstrap.
set -eu
for suite in bullseye trixie; do
    docker image inspect "debian:$suite" >/dev/null 2>&1 && continue
    archive=$(mktemp --suffix .tar)
    mmdebstrap --quiet --variant=apt "$suite" "$archive" "deb http://deb.debian.org/debian $suite main"
    docker import "$archive" "debian:$suite"
    rm "$archive"
done
