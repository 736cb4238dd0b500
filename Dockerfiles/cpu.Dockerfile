# System packages only: torchwhen mounts torch, its Python and the script at each run.
# Debian 12's glibc is new enough for the newest wheels and still loads the oldest.
ARG BASE=debian:12-slim
FROM ${BASE}

# python3 and psutil run the supervisor; gdb gives backtraces; torch.compile and C++ extensions
# need g++ and ninja; some wheels link to libgomp without bundling it.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        g++ gdb libgomp1 ninja-build python3 python3-psutil \
    && rm -rf /var/lib/apt/lists/*

RUN /usr/bin/python3 -c "import sys; sys.version_info < (3, 10) and sys.exit('The base image is too old: its python3 must be 3.10 or newer.')"
