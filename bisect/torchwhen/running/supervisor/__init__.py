"""The supervisor: a program of its own that runs one command, confined, watched and under limits.

The docker runner runs this same folder on the image's Python. So it needs only psutil and Python
3.10, and its modules import nothing of torchwhen's but one another.
"""

# Loads this folder, given as the first argument, without the package around it.
START = (
    "import sys, types; folder = sys.modules['supervisor'] = types.ModuleType('supervisor'); "
    "folder.__path__ = [sys.argv[1]]; from supervisor.supervise import main; main(sys.argv[2])"
)
