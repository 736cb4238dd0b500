# No CUDA is installed: each wheel brings its own, and the NVIDIA Container Toolkit mounts the
# host's driver. For nvcc, build on one of NVIDIA's `devel` images with `torchwhen images --base`.
ARG BASE=torchwhen-cpu
FROM ${BASE}

# libcuda and nvidia-smi. Which GPUs are visible is left to each run's request.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
