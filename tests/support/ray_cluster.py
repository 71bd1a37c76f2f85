"""A local Ray cluster that talks to nothing but loopback, and sources for it to pack."""

import os
import signal
import sys
import time


def ray_environment(home):
    """What to set before Ray is imported."""
    # Without this file, Ray asks the clouds' metadata addresses where it is, reports on or off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join(sys.path),  # Tasks import the tests' classes.
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(200 << 20),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes it a loopback cluster on any system.
        "RAY_USAGE_STATS_ENABLED": "0",
    }


class Flawed:
    """`records`, of which `bad` fail. `fatal` gives a sample a log, and the reads that kill."""

    def __init__(self, records, bad=(), fatal=None):
        self.records, self.bad, self.fatal = records, bad, fatal or {}

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        if index in self.bad:
            raise ValueError(f"no sample {index}")
        if index in self.fatal:
            log, deadly_reads = self.fatal[index]
            with open(log, "ab") as file:
                file.write(b".")
                count = file.tell()
            if count in deadly_reads:
                os.kill(os.getpid(), signal.SIGKILL)
        return self.records[index]


class Slow:
    """Logs a byte for each sample. Sample 0 calls `upset` once another task is at work."""

    def __init__(self, log, upset):
        self.log, self.upset = log, upset

    def __len__(self):
        return 40_000

    def __getitem__(self, index):
        if index == 0 and self.log.with_suffix(".seen").exists():
            while not self.log.exists():
                time.sleep(0.01)
            self.upset()
        elif index == 0:  # The first read only tells the fields.
            self.log.with_suffix(".seen").touch()
        else:
            with open(self.log, "ab") as file:
                file.write(b".")
            time.sleep(0.05)
        return {"id": index}


class Unsteady:
    """Sample 5 is longer each time that it is read."""

    def __init__(self, log):
        self.log = log

    def __len__(self):
        return 10

    def __getitem__(self, index):
        with open(self.log, "ab") as file:
            return {"data": bytes(file.write(b".") + file.tell() if index == 5 else 1)}
