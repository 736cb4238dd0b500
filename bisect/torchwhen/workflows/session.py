"""What one command works with."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from torchwhen.analysis.row import Row
from torchwhen.attempts.lab import Lab
from torchwhen.attempts.local import LocalLab
from torchwhen.cases.commands import command_for
from torchwhen.common import interrupt
from torchwhen.common.text import excerpt
from torchwhen.model.case import Case
from torchwhen.model.config import Config
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.record import Record
from torchwhen.model.release import Release
from torchwhen.progress import Progress
from torchwhen.releases.catalogs import Catalogs
from torchwhen.releases.commits import Commits
from torchwhen.releases.configuration import load_config
from torchwhen.report.privacy import redacted
from torchwhen.running import host
from torchwhen.running.jobs import JobMaker


@dataclass(frozen=True)
class Session[L: Lab = Lab]:
    options: Options
    config: Config
    progress: Progress
    jobs: JobMaker
    catalogs: Catalogs
    lab: L

    def row(self, job: Job, releases: Sequence[Release]) -> Row:
        options, catalogs = self.options, self.catalogs
        return Row(
            self.lab,
            job,
            releases,
            newest=catalogs.of(job.device).published[-1].version,
            commits=Commits(self.config.upstream_api, offline=options.offline),
            threshold=options.threshold,
            run_command=functools.cache(
                lambda typed: command_for(options, job, "--release", typed, verb="run")
            ),
            bisect_command=lambda metric: command_for(options, replace(job, metric=metric)),
            nightlies=lambda: catalogs.sources(job.device).nightlies,
        )

    def redacted[R: Record](self, result: R) -> R:
        return redacted(result, [*self.config.sources.values(), *self.options.env])

    def show_made_script(self, case: Case) -> None:
        edits = [*case.edits, "moved it from CUDA to the CPU"] if case.moved_to_cpu else case.edits
        if edits:
            self.progress.say(f"Made a script of {case.name} ({'; '.join(edits)}):\n")
            self.progress.say(excerpt(case.source, 60))


@contextmanager
def open_session(options: Options, progress: Progress) -> Iterator[Session[LocalLab]]:
    interrupt.reset()
    config = load_config(options.config)
    gpu = None if options.scheduler else host.gpu()  # on a cluster, each worker chooses
    catalogs = Catalogs(options, config, gpu)
    with closing(LocalLab(options, config, progress)) as lab:
        yield Session(options, config, progress, JobMaker(options, config), catalogs, lab)
