import time
from contextlib import suppress
from threading import Timer

from kombu import Connection

from portal.broker import Transport


def test_a_waiting_worker_hears_of_a_message_without_polling(tmp_path, monkeypatch):
    monkeypatch.setattr(Transport, "_IDLE_SECONDS", 20)
    worker, sender = (Connection(transport=Transport, transport_options={"folder": tmp_path}) for _ in "ab")
    with worker, sender, worker.SimpleQueue("work") as inbox, sender.SimpleQueue("work") as outbox:
        outbox.put("sent before anyone listened")
        assert inbox.get().payload == "sent before anyone listened"
        would_poll_at = time.monotonic() + 20
        Timer(0.05, outbox.put, ["look"]).start()
        with suppress(TimeoutError):
            worker.drain_events()
        assert inbox.get_nowait().payload == "look"
        assert time.monotonic() < would_poll_at
