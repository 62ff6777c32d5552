"""The child process of `layout`: DOT on standard input, a picture on standard output."""

import ctypes
import faulthandler
import signal
import sys

_PR_SET_PDEATHSIG = 1
_PNG_DOTS_PER_INCH = 144
# The largest picture, in inches. A bigger drawing is scaled down to it.
_PNG_SIZE = "60,60"


def main(kind: str, seconds: float) -> None:
    # A killed parent cannot end the layout. Linux does at once; elsewhere this timer, which
    # needs no GIL, does at the time limit.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.dump_traceback_later(seconds, exit=True)
    from pygraphviz import AGraph

    graph = AGraph(string=sys.stdin.buffer.read().decode())
    if kind == "png":
        graph.graph_attr.update(dpi=_PNG_DOTS_PER_INCH, size=_PNG_SIZE)
    sys.stdout.buffer.write(graph.draw(format=kind, prog="dot"))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
