-- A store as format 1 wrote it. Every later release must open it; never edit this file.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    series INTEGER NOT NULL,
    inputs TEXT NOT NULL,
    attempt TEXT NOT NULL
);
CREATE INDEX attempts_by_key ON attempts (key, series);
PRAGMA user_version = 1;
INSERT INTO attempts VALUES (1, 'key', 1, '{"/data.txt": null}', '{
    "outcome": "crash", "detail": "SIGSEGV at line 7", "cause": "SIGSEGV", "message": "",
    "lines": [7], "functions": [], "importing": false, "lacks": null, "stack": "", "stdout": "",
    "stderr": "", "stdout_is_whole": true, "date": "2027-01-04T12:00:00+00:00", "wrote": [],
    "sample": {"seconds": 0.5, "peak_bytes": 1000.0, "leak_bytes": null},
    "setup": {
        "build": "slim", "whole_because": "", "wheel": "torch-2.0.0-py3-none-any.whl",
        "source": "pypi", "cuda": null, "commit": null, "python": "3.11.7",
        "dependencies": {"numpy": "1.26.4"}, "runner": "local", "host": "a CPU, 2 cores"
    }
}');
