"""The code that runs inside an environment: standard library only, Python 3.6 and later.

Each attempt gets a copy of this package under the name `torchwhen_inside`.
"""
