#!/bin/sh
# Makes the Debian base images that the container tests start from, without an image registry. Needs mmdebstrap.
# The arguments name other suites. For a user who is not root, Podman gets them too.
set -eu
[ $# -gt 0 ] || set -- bullseye
for suite; do
    if ! docker image inspect "debian:$suite" >/dev/null 2>&1; then
        archive=$(mktemp --suffix .tar)
        # Debian's official images have these three suites.
        mmdebstrap --quiet --variant=apt "$suite" "$archive" \
            "deb http://deb.debian.org/debian $suite main" \
            "deb http://deb.debian.org/debian $suite-updates main" \
            "deb http://deb.debian.org/debian-security $suite-security main"
        docker import "$archive" "debian:$suite"
        rm "$archive"
    fi
    if [ "$(id -u)" != 0 ] && command -v podman >/dev/null && ! podman image exists "debian:$suite"; then
        docker save "debian:$suite" | podman load --quiet
    fi
done
