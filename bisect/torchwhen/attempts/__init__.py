"""Where attempts come from: this machine, the records of shards, or a cluster."""
