"""The binary records that the probe writes and the host reads."""

import struct

# The latest call: its site, its count and its state. A mapped file outlives a crash.
MARK = struct.Struct("<iii")
DONE, FORWARD, BACKWARD = range(3)

# Site (from 1), count, part (0 forward, else 1 + the input whose gradient it is), a checksum of
# shapes and types, and the two numbers of memory.sketch.
SKETCH = struct.Struct("<IIIIdd")
