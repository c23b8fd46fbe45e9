"""`sciborg-score`: asks the harness to score a coding agent's workspace, and prints its reply."""

import sys
import time
import uuid
from pathlib import Path

if __name__ == "__main__":
    request = Path(sys.argv[1], f"{uuid.uuid4().hex}.request")
    request.touch()
    while not (reply := request.with_suffix(".reply")).exists():
        time.sleep(0.02)
    print(reply.read_text(encoding="utf-8"))
