"""Only our own page is answered, and only with this folder's photos."""

import pytest
from support import snapshot

from mask2camouflage.app import routes


def test_other_sites_and_hosts_are_refused_and_change_nothing(app):
    seen, before = app.seen("two.png"), snapshot(app.folder)
    for headers in (
        {"Host": "site.example"},
        {"Host": "localhost.site.example", "Origin": "http://localhost.site.example"},
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        decision = app.http.post("api/decide", json=seen | {"action": "empty"}, headers=headers)
        assert decision.status_code == 403
        for address in ("", "tables/photos.csv", f"pictures/{seen['id']}/0/full.jpg"):
            assert app.http.get(address, headers=headers).status_code == 403
    assert snapshot(app.folder) == before


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000"])
def test_our_page_is_answered_through_a_tunnel_too(serve, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    response = serve().http.get("", headers=headers)
    assert response.status_code == 200
    assert response.headers["content-security-policy"].startswith("default-src 'self';")


def test_no_path_names_a_file_or_a_model(app, card):
    for address in (
        "%2e%2e/routes.py",
        "%2e%2e%2froutes.py",
        "photos.csv",
        "tables/__init__.csv",
        "pictures/two.png/0/full.jpg",
        f"pictures/{app.seen('two.png')['id']}/7/full.jpg",
    ):
        assert app.http.get(address).status_code in (400, 404), address
    for action in ("load_model", "predict_again"):
        assert "choose from moths" in app.refusal(action, model=str(card / "two.png"))
    assert "choose from coco" in app.refusal("export", format="../elsewhere")
    assert not app.loaded


def test_malformed_requests_are_named_and_change_nothing(app, monkeypatch):
    seen, before = app.seen("two.png"), snapshot(app.folder)
    for fields, cause in (
        ({"action": "burn"}, "choose from accept"),
        ({"action": "accept"}, "'find'"),
        ({"action": "accept", "find": "other"}, "no such find"),
        ({"action": "confirm", "threshold": 2}, "between 0 and 1"),
        ({"action": "confirm", "id": 5}, "'id'"),
        ({"action": "add", "mask": [5, 5]}, "run lengths"),
        ({"action": "add", "mask": [-1, 48 * 64 + 1]}, "run lengths"),
        ({"action": "add", "mask": [48 * 64]}, "cover a pixel"),
    ):
        assert cause in app.refusal("decide", **seen | fields)
    assert "4 numbers" in app.refusal("outline", **seen, box=[1, 2, "3", 4])
    assert "part of the photo" in app.refusal("outline", **seen, box=[90, 90, 99, 99])
    for body in (b"{", b"[]"):
        assert app.http.post("api/undo", content=body).status_code == 400
    assert app.http.post("api/undo", content=iter([b"{}"])).status_code == 411
    monkeypatch.setattr(routes, "LARGEST_REQUEST", 100)
    assert app.http.post("api/undo", content=b" " * 101).status_code == 413
    assert snapshot(app.folder) == before
