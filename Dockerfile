FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1

COPY pyproject.toml README.md LICENSE /src/
COPY scheduler /src/scheduler
COPY workers /src/workers
RUN pip install --no-cache-dir "/src[web,notify,k8s]" \
    && useradd --create-home --uid 10001 jobtick \
    && install -d -o jobtick /app

# A worker imports task modules from its current folder: copy or mount yours here.
WORKDIR /app
USER jobtick

CMD ["jobtick", "--help"]
