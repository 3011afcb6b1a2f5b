# `surefoot serve`, with the PostgreSQL driver and the embedding model inside. See docs/replicas.md.
FROM python:3.11-slim

ENV HF_HOME=/opt/models \
    PIP_NO_CACHE_DIR=1 \
    SUREFOOT_DATA=/data \
    SUREFOOT_SERVER__HOST=0.0.0.0

WORKDIR /opt/surefoot
COPY constraints.txt ./
# The default Linux build of PyTorch brings gigabytes of CUDA libraries.
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' constraints.txt)"

COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --constraint constraints.txt '.[postgres]' \
    && python -c "from sentence_transformers import SentenceTransformer as S; S('sentence-transformers/all-MiniLM-L6-v2')" \
    && useradd --uid 1000 --create-home surefoot \
    && chown -R surefoot /opt/models \
    && install -d -m 700 -o surefoot /data

USER surefoot
WORKDIR /data
VOLUME /data
EXPOSE 8484
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8484/healthz', timeout=5)"]
ENTRYPOINT ["surefoot"]
CMD ["serve"]
