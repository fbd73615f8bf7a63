# docker build -t cnnserve .                     for the CPU
# docker build -t cnnserve:gpu --target gpu .    for CUDA; run it with --gpus all
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY service /source/service
COPY training /source/training
COPY models /source/models
COPY deploy/install.sh /source/
RUN sh /source/install.sh /opt/cnnserve

FROM build AS build-gpu
# The two ONNX Runtime packages overwrite each other, so one replaces the other.
RUN version=$(sed -n 's/^onnxruntime==//p' /source/constraints.txt) \
 && /opt/pip/bin/pip --python /opt/cnnserve/bin/python uninstall -y onnxruntime \
 && /opt/pip/bin/pip --python /opt/cnnserve/bin/python install --no-cache-dir -c /source/constraints.txt \
    "onnxruntime-gpu[cuda,cudnn]==${version}"

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --no-create-home cnnserve
USER 10001
# Inside a container, only published ports are reachable. Mount models anywhere, and set CNNSERVE_MODELS.
ENV PATH=/opt/cnnserve/bin:$PATH CNNSERVE_HOST=0.0.0.0 CNNSERVE_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["python", "-m", "cnnserve.healthcheck"]
ENTRYPOINT ["cnnserve"]
CMD ["serve"]

FROM runtime AS gpu
COPY --from=build-gpu /opt/cnnserve /opt/cnnserve
ENV CNNSERVE_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build /opt/cnnserve /opt/cnnserve
