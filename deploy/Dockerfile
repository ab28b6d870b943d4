FROM python:3.11-slim
COPY pyproject.toml README.md LICENSE /src/
COPY models /src/models
COPY daemon /src/daemon
RUN pip install --no-cache-dir /src \
    && useradd --system --create-home --home-dir /var/lib/flarewatch flarewatch
USER flarewatch
ENV NUMBA_CACHE_DIR=/tmp/numba OPENBLAS_NUM_THREADS=1
CMD ["flarewatch", "run", "--config", "/etc/flarewatch/flarewatch.toml"]
