"""`shell`, and `run --keep`."""

import os
import select
import subprocess
import sys
from pathlib import Path

import pytest


def test_a_command_runs_in_the_environment_with_its_streams_and_its_status(project):
    project.write("precious", "old")
    code = "import sys, torch; print(input(), torch.V); open('precious', 'w'); sys.exit(7)"
    done = project.command("shell", "--release=1.4", "--", "python", "-c", code, stdin="hello\n")
    assert (done.returncode, done.stdout) == (7, "hello (1, 4, 0)\n")
    assert (project.folder / "precious").read_text() == "old"
    missing = project.command("shell", "--release=1.4", "--", "nonesuch")
    assert (missing.returncode, "no program nonesuch" in missing.stderr) == (2, True)


def test_on_a_terminal_ctrl_c_reaches_the_program_and_not_the_session(project):
    ours, theirs = os.openpty()
    program = Path(sys.executable).with_name("torchwhen")
    command = [program, "shell", project.script("print('from', torch.V)"), "--release=1.3"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 1000)

    with subprocess.Popen(command, start_new_session=True, **streams) as process:
        try:
            expect(b"torch 1.3.0 ")
            os.write(ours, b'python "$SCRIPT"; python -c "print(6 * 7); input()"\n')
            expect(b"from (1, 3, 0)\r\n42")
            os.write(ours, b"\x03")
            expect(b"KeyboardInterrupt")
            os.write(ours, b"exit 9\n")
            assert process.wait(60) == 9
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize("protection", ["overlay", "landlock"])
def test_keep_saves_what_each_release_wrote_and_nothing_else(project, monkeypatch, protection):
    monkeypatch.setenv("TORCHWHEN_PROTECTION", protection)
    project.write("data.txt", "read")
    script = project.script("open('data.txt').read(); open('out/v', 'w').write(torch.__version__)")
    arguments = "run", script, "--release=1.3", "--release=1.4", "--keep=../kept"
    assert project.command(*arguments).returncode == 0
    kept = project.folder.parent / "kept"
    files = {str(p.relative_to(kept)): p.read_text() for p in kept.rglob("*") if p.is_file()}
    assert files == {"1.3.0/out/v": "1.3.0", "1.4.0/out/v": "1.4.0"}
    assert project.command(*arguments).returncode == 2
