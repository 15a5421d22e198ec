"""An environment that reaches nothing real, and the servers that tests share. Each starts on first use."""

import gc
import os

import hypothesis
import pytest

from tests.servers import minio
from tests.servers.control_plane import running_control_plane

LEAKS = ("AWS_", "CENSUS_", "KUBE", "HELM_", "MINIO_", "PG")
SERVER_FIXTURES = {"control_plane", "postgres_server", "minio_endpoint", "moto_server", "relay", "browser"}
SERVER_FOLDERS = {"deploy", "faults"}  # Their tests start programs without those fixtures.
SAFE_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",  # Nothing listens there, so a stray call fails.
    "BOTO_CONFIG": os.devnull,
    "KUBECONFIG": os.devnull,
    "DO_NOT_TRACK": "1",
    "SLS_TELEMETRY_DISABLED": "1",
    "SLS_NOTIFICATIONS_MODE": "off",
}

# Property tests try the same examples on every run, except under `make fuzz`.
_UNTIMED = {"deadline": None, "database": None, "suppress_health_check": [hypothesis.HealthCheck.too_slow]}
hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=200, **_UNTIMED)
hypothesis.settings.register_profile("fuzz", derandomize=False, max_examples=10_000, **_UNTIMED)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(LEAKS) or name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            del os.environ[name]
    os.environ.update(SAFE_ENVIRONMENT)


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    """Mark every test that needs a server or an external program as slow."""
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames) or item.path.parent.name in SERVER_FOLDERS:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection would walk through all modules and tests again.


def fail_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with running_control_plane(tmp_path_factory.mktemp("control-plane")) as server:
        yield server


@pytest.fixture
def apiserver(control_plane):
    """The real API server, with nothing in it that an earlier test made."""
    control_plane.empty()
    return control_plane


@pytest.fixture(scope="session")
def postgres_server():
    from tests.servers.postgres import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    with postgres_server.database() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'census.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def minio_endpoint(tmp_path_factory):
    with minio.running_minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def s3(minio_endpoint, monkeypatch):
    """A new bucket, and the environment in which boto3 finds it."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio_endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", minio.SECRET_KEY)
    return minio.new_bucket(minio_endpoint)


@pytest.fixture(scope="session")
def moto_server():
    from tests.servers.aws import running_moto

    with running_moto() as server:
        yield server


@pytest.fixture
def aws(moto_server, monkeypatch):
    """An empty AWS account, but for S3, which the fixture `s3` gives."""
    moto_server.reset()
    for service in ("EKS", "STS", "SESV2", "SECRETS_MANAGER"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", moto_server.endpoint)
    return moto_server


@pytest.fixture
def relay(tmp_path_factory):
    """An SMTP server that demands STARTTLS and a password."""
    from tests.servers.smtp import running_relay

    with running_relay(tmp_path_factory.mktemp("relay")) as server:
        yield server
