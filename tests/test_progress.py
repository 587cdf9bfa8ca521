"""The progress bar, in a real kernel."""

import pytest
from jupyter_client.manager import run_kernel

SLOW_RUN = """
import time
from fkslt import _progress, montecarlo
_progress._DELAY = 0.01
def slow(size, rng):
    time.sleep(0.15)
    return {"u": rng.random(size)}
outcome = montecarlo.replicate(slow, 3, batch=1)
"""


@pytest.fixture(scope="module")
def client():
    with run_kernel() as client:
        yield client


def displayed(client, *, interactive):
    messages = []
    reply = client.execute_interactive(
        SLOW_RUN, allow_stdin=interactive, output_hook=messages.append
    )
    assert reply["content"]["status"] == "ok"
    bookkeeping = ("status", "execute_input")
    return [m for m in messages if m["msg_type"] not in bookkeeping]


def test_a_reader_sees_a_bar_that_ends_empty(client):
    first, *updates = displayed(client, interactive=True)
    assert "1/3" in first["content"]["data"]["text/plain"]
    assert {m["msg_type"] for m in updates} == {"update_display_data"}
    assert updates[-1]["content"]["data"] == {}


def test_a_batch_run_shows_nothing(client):
    assert displayed(client, interactive=False) == []
