# From the repository's root: docker build -f deploy/Dockerfile -t IMAGE .
FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY dist_smmcl dist_smmcl
ENV UV_PROJECT_ENVIRONMENT=/opt/venv
RUN uv sync --locked --no-dev --no-editable --extra kubernetes --extra notebooks

FROM python:3.14-slim
# OpenMP is the threading layer that Numba can use safely beside a worker's other threads.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --create-home smmcl
COPY --from=build /opt/venv /opt/venv
COPY notebooks /opt/notebooks
COPY deploy/warm_caches.py /opt/warm_caches.py
# A number, so that Kubernetes can verify `runAsNonRoot`.
USER 10001
WORKDIR /home/smmcl
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/home/smmcl/.cache/numba
# Workers keep freed memory for their next array.
ENV MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_ARENA_MAX=2
RUN python /opt/warm_caches.py kernels
RUN python /opt/warm_caches.py pynndescent
CMD ["dist-smmcl", "--help"]
