"""A case becomes a job, under the options and the settings of matrix.yaml."""

import functools
import os
from dataclasses import dataclass

from packaging.requirements import Requirement

from torchwhen.cases.making import on_cpu
from torchwhen.common.errors import BadInput
from torchwhen.envs.local_packages import is_torch, read_local_package
from torchwhen.envs.requirement_files import Listed, expand
from torchwhen.model.case import Case
from torchwhen.model.config import Config
from torchwhen.model.job import Job, is_measured
from torchwhen.model.metrics import MetricName
from torchwhen.model.needs import LocalPackage, Needs, is_local
from torchwhen.model.options import Options
from torchwhen.model.release import parse_python
from torchwhen.model.results import Device
from torchwhen.running import host

_HOSTS_SHARE = 0.8  # of its memory; beyond that the kernel would start killing


@dataclass(frozen=True)
class JobMaker:
    options: Options
    config: Config

    @functools.cached_property
    def _listed(self) -> Listed:
        return expand(self.options.requirements)

    @functools.cached_property
    def local_packages(self) -> tuple[LocalPackage, ...]:
        return tuple(map(read_local_package, filter(is_local, self._listed.requirements)))

    def only_job(self, case: Case, metric: MetricName) -> Job:
        """For the commands that run one variant on one device."""
        options = self.options
        if options.variant == "all" or len(options.device) > 1:
            raise BadInput("Only `matrix` takes several devices or `--variant all`.")
        if not (case.command or case.settings.devices or options.device == ("cuda",)):
            moved = on_cpu(case)
            if options.device or not host.gpu():
                case = moved
            elif moved.moved_to_cpu and "is_available" not in case.source:
                return self.job(case.with_variant(options.variant), "cuda", metric)
        return self.job(
            case.with_variant(options.variant), (options.device or case.devices)[0], metric
        )

    def job(self, case: Case, device: Device, metric: MetricName = "outcome") -> Job:
        options, settings, variant = self.options, case.settings, case.chosen
        assignments = (text.partition("=") for text in options.env)
        return Job(
            case=case,
            device=device,
            metric=metric,
            needs=self._needs(case),
            variables={k: value if given else os.environ[k] for k, given, value in assignments},
            threads=options.threads
            or settings.threads
            or (1 if is_measured(case, metric) else None),
            timeout=options.timeout or variant.timeout or settings.timeout or self.config.timeout,
            memory=self.memory_limit(case),
            needs_memory=_needs_memory(case),
            runner=options.runner,
            writable=options.writable,
            number=options.number,
        )

    def memory_limit(self, case: Case) -> int:
        usual = max(self.config.memory, 2 * _needs_memory(case))
        most = int(host.memory_bytes() * _HOSTS_SHARE) // 10**8 * 10**8
        return min(case.chosen.memory or case.settings.memory or usual, most)

    def _needs(self, case: Case) -> Needs:
        given = [text for text in self._listed.requirements if not is_local(text)]
        wanted = [*case.metadata.dependencies, *given]
        if case.pytest_at:
            wanted.append("pytest")
        # The release under test is never up to the script.
        others = (text for text in wanted if not is_torch(Requirement(text)))
        return Needs(
            tuple(sorted(others)),
            *case.pythons,
            portable=self.options.runner == "docker",
            projects=self.local_packages,
            python=parse_python(self.options.python) if self.options.python else case.claims.python,
            constraints=tuple(sorted(self._listed.constraints)),
            remarks=tuple(self._listed.remarks),
        )


def _needs_memory(case: Case) -> int:
    return case.chosen.needs_memory or case.settings.needs_memory or 0
