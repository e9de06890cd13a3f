import io
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import tiny
from fastapi.testclient import TestClient

from diverse_asg.web import app, caption_routes, service


def png(seed):
    file = io.BytesIO()
    tiny.draw(seed)[0].save(file, "PNG")
    return file.getvalue()


@pytest.fixture
def client(stand_in):
    return TestClient(app.create_app(stand_in), "http://localhost:8765")


def test_twenty_clients_each_get_their_own_answer(address, captioner):
    def visit(seed):
        with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
            photo = client.post("/api/photos", content=png(seed)).json()["id"]
            return client.post(f"/api/photos/{photo}/captions", json={"n": 3, "seed": seed}).json()["captions"]

    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(visit, range(20)))
    assert answers == [captioner.caption(tiny.draw(seed)[0], 3, seed).to_dict()["captions"] for seed in range(20)]


def test_only_the_latest_photos_keep_the_decoders_state_and_the_others_get_the_same_captions(captioner, monkeypatch):
    monkeypatch.setattr(service, "MAX_DECODER_STATES", 2)
    scenes, see = [], captioner.vision.see
    monkeypatch.setattr(captioner.vision, "see", lambda *given: scenes.extend(found := see(*given)) or found)
    client = TestClient(app.create_app(captioner), "http://localhost:8765")
    route = f"/api/photos/{client.post('/api/photos', content=png(0)).json()['id']}/captions"
    first = client.post(route, json={"n": 3}).json()
    for seed in (1, 2):
        client.post("/api/photos", content=png(seed))
    assert [bool(scene.decoder_states) for scene in scenes] == [False, True, True]
    assert client.post(route, json={"n": 3}).json() == first
    assert [bool(scene.decoder_states) for scene in scenes] == [True, False, True]


def test_an_edit_does_not_encode_the_photo_again(captioner, monkeypatch):
    client = TestClient(app.create_app(captioner), "http://localhost:8765")
    photo, graph = client.post("/api/photos", content=png(1)).json(), {"objects": [{"id": "a", "box": [0, 0, 70, 99]}]}
    result = captioner.caption(tiny.draw(1)[0], graph=graph)
    expected = result.captions[0].to_dict() | {"notes": list(result.notes)}
    monkeypatch.setattr(captioner, "vision", None)
    assert client.post(f"/api/photos/{photo['id']}/say", json=graph).json() == expected


@pytest.mark.parametrize(
    ("headers", "status"),
    [({"host": "127.0.0.1"}, 200), ({"host": "localhost.example"}, 400), ({"origin": "http://other.example"}, 403)],
)
def test_only_this_machines_page_is_served(client, headers, status):
    assert client.get("/", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/static/..%2Fapp.py", "/static/app.py", "/?name=../app.py", "/docs"])
def test_no_other_file_is_read(client, path):
    assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("say", "{", "not valid JSON"),
        ("say", '{"objects": []}', "at least one"),
        ("captions", '{"n": 0}', "n is 0"),
        ("captions", '{"m": 1}', "unknown key"),
        ("captions", '{"people": "none"}', "people is 'none'"),
        ("captions", '{"min_words": 9, "max_words": 3}', "more than max_words"),
        ("say", '{"graph": {"objects": [{"id": "a", "box": [0, 0, 9, 9]}]}, "n": 2}', "n: unknown key"),
        ("say", '{"objects": [{"id": "a", "box": [0, 0, 9, 9], "label": "!"}]}', "a label must hold a word"),
    ],
)
def test_bad_requests_name_the_cause(client, route, body, cause):
    photo = client.post("/api/photos", content=png(1)).json()["id"]
    response = client.post(f"/api/photos/{photo}/{route}", content=body)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_uploads_and_the_cache_are_capped(client, monkeypatch):
    monkeypatch.setattr(caption_routes, "MAX_PHOTO_BYTES", 5000)
    monkeypatch.setattr(service, "MAX_PHOTOS", 2)
    bodies = (b"x" * 5001, iter([b"x" * 3000] * 2), b"not a picture")
    assert [client.post("/api/photos", content=body).status_code for body in bodies] == [413, 413, 422]
    ids = [client.post("/api/photos", content=png(seed)).json()["id"] for seed in range(3)]
    assert [client.get(f"/api/photos/{key}/preview").status_code for key in ids] == [404, 200, 200]


def test_the_users_words_reach_the_captioner_with_or_without_a_graph(client, stand_in):
    photo = client.post("/api/photos", content=png(1)).json()["id"]
    words = {
        "avoid": ["red"],
        "people": "neutral",
        "subject": "Rex",
        "prefix": "ohwx",
        "min_words": 3,
        "max_words": 50,
        "long": True,
    }
    graph = {"objects": [{"id": "a", "box": [0, 0, 9, 9], "label": "accordion"}]}
    client.post(f"/api/photos/{photo}/captions", json=words | {"n": 2})
    said = client.post(f"/api/photos/{photo}/say", json=words | {"graph": graph}).json()
    assert (stand_in.options, said["text"]) == ([words | {"n": 2}, words], "ohwx an accordion")


def test_a_graph_file_is_checked_and_filled_in(client):
    graph = '{"objects": [{"id": 1, "box": [0, 0, 9, 9]}], "relations": null}'
    whole = {"version": 1, "objects": [{"id": "1", "box": [0, 0, 9, 9], "attributes": 0}], "relations": []}
    assert [client.post("/api/graphs", content=body).json() for body in (f"\ufeff{graph}\r\n", f"[{graph}]")] == [
        whole
    ] * 2
    assert "holds 2 graphs" in client.post("/api/graphs", content=f"[{graph}, {graph}]").json()["detail"]


def test_the_subject_of_a_graph_file_becomes_a_label(client):
    graph = {"objects": [{"id": "a", "box": [0, 0, 9, 9]}], "options": {"subject": " Rex"}}
    assert client.post("/api/graphs", json=graph).json()["objects"][0]["label"] == "Rex"
