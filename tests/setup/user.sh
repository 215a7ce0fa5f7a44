#!/bin/sh
# Makes the user that CI runs the tests as, who may use Docker and has a rootless Podman. Needs root.
# Usage: user.sh NAME
set -eu
id "$1" >/dev/null 2>&1 || useradd --create-home --groups docker "$1"
runuser -u "$1" -- sh -ec '
    cd && mkdir -p .config/containers && cd .config/containers
    # Debian 12 would otherwise copy a whole image for each container.
    printf "[storage]\ndriver = \"overlay\"\n" >storage.conf
    # A network of its own takes /dev/net/tun, which a CI machine may keep for root. Only building an image needs one.
    printf "[containers]\nnetns = \"host\"\n" >containers.conf'
