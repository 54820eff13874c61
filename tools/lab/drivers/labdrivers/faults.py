"""Hardware faults that a test asks for through an object's metadata."""

import collections
import time

_failures = collections.Counter()


def fails(step, object_id, metadata):
    """Waits `lab_slow_STEP` seconds, and is true for the first `lab_fail_STEP` tries."""
    time.sleep(float(metadata.get(f"lab_slow_{step}", 0)))
    if _failures[object_id, step] >= int(metadata.get(f"lab_fail_{step}", 0)):
        return False
    _failures[object_id, step] += 1
    return True
