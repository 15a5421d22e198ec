import base64
import gzip
import subprocess
import sys
import time
from pathlib import Path

import pytest
import urllib3

import handler
from report.delivery.storage import open_storage
from report.delivery.tokens import sign_folder
from tests.support.mail import WEEK, configure

KEY, PAGE, TABLE = "k" * 64, b"<h1>The week</h1>", b"a,b\r\n"


def link(folder=WEEK, *, key=KEY, seconds=3600):
    return sign_folder(key, folder, expiry=int(time.time()) + seconds)


def get(path, method="GET", **headers):
    event = {"rawPath": path, "headers": headers, "requestContext": {"http": {"method": method}}}
    reply = handler.link(event, None)
    return reply["statusCode"], reply["headers"], base64.b64decode(reply["body"])


@pytest.fixture(autouse=True)
def deployed(s3, aws, monkeypatch, capsys):
    output = f"s3://{s3.bucket}/reports"
    configure(monkeypatch, output=output, link_secret=aws.secret("links", KEY))
    for folder in (WEEK, "week/2026-03-09", "latest"):
        open_storage(output).publish(
            folder, [("index.html", PAGE), ("usage.csv", TABLE), ("teams/a é.csv", TABLE)]
        )


def test_the_page_is_served_and_tells_nobody_its_address():
    for file in ("index.html", ""):
        status, headers, body = get(f"{link()}/{file}")
        assert (status, body) == (200, PAGE)
        assert (headers["referrer-policy"], headers["cache-control"]) == ("no-referrer", "no-store")


def test_a_file_beside_the_page_redirects_to_a_fresh_presigned_url():
    for file in ("usage.csv", "teams/a%20%C3%A9.csv"):
        status, headers, _ = get(f"{link()}/{file}")
        assert status == 302
        assert "X-Amz-Expires=300" in headers["location"]
        assert urllib3.request("GET", headers["location"]).data == TABLE


def test_a_page_too_large_for_a_reply_is_compressed_or_else_redirected(s3):
    large = PAGE * 400_000
    s3.client.put_object(Bucket=s3.bucket, Key=f"reports/{WEEK}/index.html", Body=large)
    status, headers, body = get(f"{link()}/index.html", **{"accept-encoding": "gzip, br"})
    assert (status, headers["content-encoding"], gzip.decompress(body)) == (200, "gzip", large)
    assert get(f"{link()}/index.html")[0] == 302


def test_a_link_with_any_one_character_changed_is_rejected():
    good = link()
    for place, character in enumerate(good):
        altered = good[:place] + ("2" if character == "1" else "1") + good[place + 1 :]
        status, _, body = get(f"{altered}/index.html")
        assert (status, b"not valid" in body) == (403, True), altered


def test_a_link_opens_nothing_outside_its_folder():
    good = link()
    paths = [
        "/",
        f"/{WEEK}/index.html",
        good.replace("03-02", "03-09") + "/index.html",
        link("latest") + "/index.html",
        link(key="another" * 9) + "/index.html",
        f"{good}/../2026-03-09/index.html",
        f"{good}/%2e%2e/2026-03-09/index.html",
        f"{good}/..%2F2026-03-09%2Findex.html",
        f"{good}/teams/../../2026-03-09/index.html",
        f"{good}/teams%5C..%5Cindex.html",
        f"{good}/../../../history/census.db",
        f"{good}//index.html",
        f"{good}/index.html%00.csv",
        f"{good}/index.html\n",
        f"{good}/<script>.html/",
        f"{good}/{'a' * 5000}.csv",
    ]
    refusals = {path: get(path) for path in paths}
    assert {path: status for path, (status, _, _) in refusals.items()} == dict.fromkeys(paths, 403)
    assert len({body for _, _, body in refusals.values()}) == 1  # Nothing of the request is repeated.


def test_an_expired_link_a_missing_file_and_a_write_each_get_a_plain_page():
    for (status, _, body), expected in [
        (get(f"{link(seconds=-1)}/index.html"), (403, b"has expired")),
        (get(f"{link()}/other.csv"), (404, b"no longer kept")),
        (get(f"{link('day/2026-03-02')}/index.html"), (404, b"no longer kept")),
        (get(f"{link()}/index.html", "PUT"), (405, b"only be read")),
    ]:
        assert status == expected[0]
        assert expected[1] in body


def test_rotating_the_secret_ends_old_links_in_a_warm_function(aws, monkeypatch):
    assert get(f"{link()}/index.html")[0] == 200
    aws.replace_secret("links", "n" * 64)
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 60)
    assert get(f"{link()}/index.html")[0] == 403
    assert get(f"{link(key='n' * 64)}/index.html")[0] == 200


def test_an_error_is_logged_without_the_link_and_is_not_shown(monkeypatch, capsys):
    configure(monkeypatch, link_secret="no-such-secret")
    good = link()
    status, _, body = get(f"{good}/index.html")
    log = capsys.readouterr().err
    assert (status, b"no-such-secret" in body) == (503, False)
    assert "no-such-secret" in log
    assert good[12:40] not in log


def test_serving_a_link_loads_none_of_the_jobs_libraries():
    script = f"""
import sys, handler
assert handler.link({{"rawPath": "{link()}/index.html"}}, None)["statusCode"] == 200
print(*sys.modules)"""
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(handler.__file__).parent, text=True
    )
    heavy = {"kubernetes", "sqlalchemy", "alembic", "psycopg", "pydantic", "jinja2", "typer", "rich"}
    assert heavy & set(loaded.split()) == set()
