"""Commands on a dataset that was written under a higher limit."""

from cli_runner import fail

import recordio


def test_verify_names_the_limit_that_a_sound_record_exceeds(tmp_path, monkeypatch):
    recordio.pack([{"a": b"x"}, {"a": bytes(2000)}], tmp_path)
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    report = fail("verify", tmp_path)
    assert "over recordio.limits.record_bytes (1,000)" in report
    assert "the bytes are damaged" not in report
