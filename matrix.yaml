# The defaults. A matrix.yaml in the current folder, or one named with --config, replaces the
# top-level keys that it sets. docs/reference.md describes each key.

releases: minors
devices: [cpu, cuda]

# Where a release has wheels in several sources, the first one listed is used.
sources:
  pytorch: https://download.pytorch.org/whl
  pypi: auto  # the index that uv or pip is set to

# Asked which commit of main a nightly was built from.
upstream_api: https://api.github.com/repos/pytorch/pytorch

# PyPI has dropped these. Listing them lets a table say why they did not run.
always_listed: [0.3.1, 0.4.0, 0.4.1]

# A release runs on the first of these that it has a wheel for, else on its oldest that fits.
pythons: ["3.11", "3.7", "3.6"]

# What releases need but do not declare.
requirements:
  - require: numpy
  - require: numpy<2
    releases: <2.3
  - require: setuptools
  - require: setuptools<70  # for pkg_resources
    releases: <2.2

timeout: 60    # seconds for one attempt, not counting `import torch`
memory: 8 GB   # resident, over the script's whole process tree
cache_size: 40 GB
