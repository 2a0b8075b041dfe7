# docker build -t gpuboost .                        for driver 580 or later
# docker build -t gpuboost --build-arg CUDA=12 .    for driver 525 or later
# docker run --rm -it --gpus all gpuboost           without --gpus, it trains on the CPU
# docker build -t gpuboost-notebooks --target notebooks .
# docker run --rm -it --gpus all -p 127.0.0.1:8888:8888 gpuboost-notebooks
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++
WORKDIR /source
COPY pyproject.toml CMakeLists.txt README.md ./
COPY kernels kernels
COPY gpuboost gpuboost
ARG CUDA=13
RUN case "${CUDA}" in 12|13) ;; *) echo "CUDA must be 12 or 13" >&2; exit 1 ;; esac \
    && python -m venv /opt/gpuboost \
    && /opt/gpuboost/bin/pip install --no-cache-dir ".[cuda${CUDA}]"

FROM build AS build-notebooks
RUN /opt/gpuboost/bin/pip install --no-cache-dir ".[notebooks]" jupyterlab

# NVRTC comes as a wheel and the driver from the host, so no CUDA base image is needed.
FROM ${BASE} AS runtime
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 gpuboost \
    && install --directory --mode 1777 /cache
ENV PATH=/opt/gpuboost/bin:$PATH \
    GPUBOOST_CACHE_DIR=/cache/gpuboost \
    CUPY_CACHE_DIR=/cache/cupy \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/gpuboost

# JupyterLab makes a new token at each start, and prints it in a link.
FROM runtime AS notebooks
COPY --from=build-notebooks /opt/gpuboost /opt/gpuboost
COPY --chown=1000:1000 docs docs
COPY --chown=1000:1000 notebooks notebooks
EXPOSE 8888
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--no-browser", \
     "--LabApp.default_url=/lab/tree/notebooks/quickstart.ipynb"]

# The last stage is the default.
FROM runtime AS demo
COPY --from=build /opt/gpuboost /opt/gpuboost
CMD ["gpuboost", "demo"]
