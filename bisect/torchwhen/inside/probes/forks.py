"""Run each script that the host sends, in a fork of one process that has imported torch."""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
from typing import Any, Dict, List


def install() -> None:
    pass


def serve(modules: List[str]) -> None:
    for module in modules:
        with contextlib.suppress(Exception):  # it may be a name within a module, or too new
            importlib.import_module(module)
    root = os.environ["TORCHWHEN_PROBE"]
    gc.collect()
    getattr(gc, "freeze", bool)()  # so that a fork copies less
    with open(os.path.join(root, "asked")) as asked, open(os.path.join(root, "told"), "w") as told:
        for line in asked:
            print(json.dumps(_in_a_fork(**json.loads(line))), file=told, flush=True)


def _in_a_fork(script: str, seconds: float) -> Dict[str, Any]:
    with tempfile.TemporaryFile("w+") as answer:
        child = os.fork()
        if not child:
            try:
                faulthandler.disable()
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                signal.setitimer(signal.ITIMER_REAL, seconds)
                json.dump(_run(script), answer)
                answer.flush()
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
        if os.WIFSIGNALED(status):
            return {"ending": "hang" if os.WTERMSIG(status) == signal.SIGALRM else "crash"}
        answer.seek(0)
        return dict(json.loads(answer.read() or '{"ending": "exit"}'))


def _run(script: str) -> Dict[str, Any]:
    """A script may leave the host something in its variable `told`."""
    module = sys.modules["__main__"] = type(sys)("__main__")
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:  # TorchScript reads the source
        file.write(script)
        file.flush()
        module.__file__ = sys.argv[0] = file.name
        try:
            exec(compile(script, file.name, "exec"), vars(module))
            return {"ending": "pass", "told": vars(module).get("told")}
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            return {"ending": type(error).__name__, "message": str(error)[:4000]}
        finally:  # damage to the heap shows when memory is freed
            vars(module).clear()
            gc.collect()
