FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY models models
COPY migrations migrations
COPY skewfit skewfit
RUN python -m venv /opt/skewfit && /opt/skewfit/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 skewfit && install --directory --owner skewfit /data
COPY --from=build /opt/skewfit /opt/skewfit
ENV PATH=/opt/skewfit/bin:$PATH
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
CMD ["skewfit", "serve", "--host", "0.0.0.0"]
