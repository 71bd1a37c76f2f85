"""Writing datasets: encoding, cutting into shards, and committing them safely."""
