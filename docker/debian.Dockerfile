# Debian's CUDA toolkit. SUITE picks the version: bullseye has 11.2, bookworm 11.8 and trixie 12.4.
ARG SUITE=bookworm
FROM debian:${SUITE}
ARG SUITE

# The toolkit is in non-free. Debian leaves libnvvm where nvlink doesn't look, which breaks -dlto.
# Only the main suite is used, since an old release's security suite is withdrawn in time. Debian's images hold
# security builds, which the pin lets apt downgrade to match the -dev packages.
RUN rm -f /etc/apt/sources.list.d/debian.sources \
 && echo "deb http://deb.debian.org/debian ${SUITE} main contrib non-free" > /etc/apt/sources.list \
 && printf 'Package: *\nPin: release n=%s\nPin-Priority: 1001\n' "${SUITE}" > /etc/apt/preferences.d/suite \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --allow-downgrades --no-install-recommends \
    nvidia-cuda-toolkit g++ make \
 && rm -rf /var/lib/apt/lists/* \
 && mkdir -p /usr/lib/nvidia-cuda-toolkit/lib64 \
 && ln -sf /usr/lib/*-linux-gnu/libnvvm.so* /usr/lib/nvidia-cuda-toolkit/lib64/
