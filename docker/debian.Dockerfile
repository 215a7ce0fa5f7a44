# Debian's CUDA toolkit. SUITE picks the version: bullseye has 11.2, bookworm 11.8 and trixie 12.4.
ARG SUITE=bookworm
FROM debian:${SUITE}
ARG SUITE

# The toolkit is in non-free. Debian leaves libnvvm where nvlink doesn't look, which breaks -dlto.
RUN rm -f /etc/apt/sources.list.d/debian.sources \
 && echo "deb http://deb.debian.org/debian ${SUITE} main contrib non-free" > /etc/apt/sources.list \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends nvidia-cuda-toolkit g++ make \
 && rm -rf /var/lib/apt/lists/* \
 && mkdir -p /usr/lib/nvidia-cuda-toolkit/lib64 \
 && ln -sf /usr/lib/*-linux-gnu/libnvvm.so* /usr/lib/nvidia-cuda-toolkit/lib64/
