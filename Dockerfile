FROM python:3.13-slim AS build
WORKDIR /source
COPY requirements.txt ./
RUN python -m venv /opt/census && /opt/census/bin/pip install --no-cache-dir --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md handler.py ./
COPY report report
COPY templates templates
RUN /opt/census/bin/pip install --no-cache-dir --no-deps .
# Compile the templates now, because the file system is read-only when the job runs.
RUN /opt/census/bin/python -I -c 'from report.render.html import compile_latest_page; compile_latest_page()'

FROM python:3.13-slim
COPY --from=build /opt/census /opt/census
RUN useradd --uid 65532 --no-create-home --home-dir /tmp census && install -d -o 65532 /data
ENV PATH=/opt/census/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1
# The user is numeric so that Kubernetes can verify that it is not root. The job writes only to /data and /tmp.
USER 65532
WORKDIR /data
ENTRYPOINT ["kube-census"]
CMD ["run"]
