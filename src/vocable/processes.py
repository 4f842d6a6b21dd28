"""Starting a helper process, which has its own interpreter lock.

multiprocessing is not used, since it would run the caller's script again.
"""

import os
import subprocess
import sys

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_SPARE_HEAP = {"MALLOC_TOP_PAD_": str(16 << 20)}  # or glibc gives back each clip's pages


def start_serving(module: str) -> subprocess.Popen[bytes]:
    """A process that runs that module's `serve`, with pipes for its input and output."""
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_SPARE_HEAP | os.environ | _ONE_THREAD,
        start_new_session=True,  # out of Ctrl-C's reach; it ends when its input does
    )
