"""Clients that leave, on a real server."""

import json
from http.client import HTTPConnection

import httpx


def wait_for(counter, times):
    assert all(counter.acquire(timeout=20) for _ in range(times))


def test_edits_whose_client_has_gone_are_not_computed(fake, photo):
    key = httpx.post(f"{fake.address}/api/photos", content=photo.read_bytes(), trust_env=False).json()["id"]
    wait_for(fake.begun, 1)
    wait_for(fake.ended, 1)

    def edit(attributes):
        connection = HTTPConnection("127.0.0.1", fake.port, timeout=20)
        graph = {"objects": [{"id": "a", "box": [0, 0, 9, 9], "attributes": attributes}]}
        connection.request("POST", f"/api/photos/{key}/say", json.dumps(graph).encode())
        wait_for(fake.begun, 1)
        return connection

    fake.free.clear()
    first = edit(0)
    assert fake.busy.wait(20)
    first.close()
    staying = edit(1)
    for attributes in range(2, 49):
        edit(attributes).close()
    last = edit(49)
    wait_for(fake.ended, 47)
    fake.free.set()
    assert [json.load(client.getresponse())["text"].count("big") for client in (staying, last)] == [1, 49]
    assert [graph.objects[0].attributes for graph in fake.said] == [0, 1, 49]


def test_a_dropped_upload_is_no_fault(fake):
    connection = HTTPConnection("127.0.0.1", fake.port, timeout=20)
    connection.request("POST", "/api/photos", b"the start", {"Content-Length": "5000"})
    wait_for(fake.begun, 1)
    connection.close()
    wait_for(fake.ended, 1)
    assert fake.faults == []


def test_a_lack_of_memory_is_named(fake, photo):
    def see(photo):
        raise MemoryError

    fake.see = see
    response = httpx.post(f"{fake.address}/api/photos", content=photo.read_bytes(), trust_env=False)
    assert (response.status_code, response.json()) == (503, {"detail": "the server ran out of memory"})
