FROM python:3.14-slim
COPY pyproject.toml requirements.lock README.md LICENSE /src/
COPY models /src/models
COPY daemon /src/daemon
RUN pip install --no-cache-dir --constraint /src/requirements.lock /src \
    && useradd --system --create-home --home-dir /var/lib/flarewatch flarewatch
USER flarewatch
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib OPENBLAS_NUM_THREADS=1
CMD ["flarewatch", "run", "--config", "/etc/flarewatch/flarewatch.toml"]
