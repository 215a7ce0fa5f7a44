# One of NVIDIA's images with more Ubuntu packages, such as a second host compiler.
# An image that needs nothing added is simpler as `image:`.
#
#   TAG=9.2-devel-ubuntu18.04      the last toolkit with device-side cuBLAS
#   TAG=11.8.0-devel-ubuntu22.04
#   TAG=12.4.1-devel-ubuntu22.04
#   TAG=12.8.1-devel-ubuntu24.04
#   TAG=13.0.2-devel-ubuntu24.04
#
# NVIDIA's own registry is the default because Docker Hub no longer has 9.x and 10.x.
ARG REPOSITORY=nvcr.io/nvidia/cuda
ARG TAG=12.8.1-devel-ubuntu24.04
FROM ${REPOSITORY}:${TAG}
ARG PACKAGES=make

# Older images list NVIDIA's apt repository under a signing key that has since been replaced.
RUN rm -f /etc/apt/sources.list.d/cuda*.list /etc/apt/sources.list.d/nvidia-ml.list \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/*
